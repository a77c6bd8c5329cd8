package trace

import (
	"cmp"
	"compress/gzip"
	"io"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/reprise-faas/reprise/replay/internal/calls"
)

// The fields of pprof's profile.proto. Its own package is not used here, as that compiles some twenty regular
// expressions whenever the program starts.
const (
	profileSampleType, profileSample, profileLocation, profileFunction = 1, 2, 4, 5
	profileString, profileDuration, profileComment, profileDefaultType = 6, 10, 13, 14
	typeName, typeUnit                                                 = 1, 2
	sampleLocations, sampleValues                                      = 1, 2
	locationID, locationLine                                           = 1, 4
	lineFunction, lineNumber                                           = 1, 2
	functionID, functionName, functionFile, functionLine               = 1, 2, 4, 5
)

type message []byte

func (m message) number(field protowire.Number, value uint64) message {
	return protowire.AppendVarint(protowire.AppendTag(m, field, protowire.VarintType), value)
}

func (m message) bytes(field protowire.Number, value []byte) message {
	return protowire.AppendBytes(protowire.AppendTag(m, field, protowire.BytesType), value)
}

func writePprof(w io.Writer, t *calls.Tree, summary *Summary) error {
	packed := gzip.NewWriter(w)
	var err error
	emit := func(m message) {
		if err == nil {
			_, err = packed.Write(m)
		}
	}
	var none message
	indexes := map[string]uint64{}
	text := func(s string) uint64 {
		if _, known := indexes[s]; !known {
			indexes[s] = uint64(len(indexes))
			emit(none.bytes(profileString, []byte(s)))
		}
		return indexes[s]
	}
	text("")
	for _, kind := range [][2]string{{"calls", "count"}, {"instructions", "count"}, {"time", "nanoseconds"}} {
		emit(none.bytes(profileSampleType, none.number(typeName, text(kind[0])).number(typeUnit, text(kind[1]))))
	}
	emit(none.number(profileDefaultType, text("time")).number(profileDuration, uint64(summary.Duration)))
	for _, comment := range []string{summary.title(), "Cause: " + summary.Cause, estimateNote} {
		emit(none.number(profileComment, text(comment)))
	}
	for i, f := range t.Functions {
		id := uint64(i + 1)
		emit(none.bytes(profileFunction,
			none.number(functionID, id).number(functionName, text(f.Name)).number(functionFile, text(f.File)).number(functionLine, uint64(f.Line))))
		emit(none.bytes(profileLocation,
			none.number(locationID, id).bytes(locationLine, none.number(lineFunction, id).number(lineNumber, uint64(f.Line)))))
	}
	for i, n := range t.Nodes {
		var locations, values []byte
		for node := int32(i); node != 0 || len(locations) == 0; node = t.Nodes[node].Parent {
			locations = protowire.AppendVarint(locations, uint64(t.Nodes[node].Function)+1)
		}
		for _, value := range []uint64{n.Calls, n.Instructions, uint64(n.Time)} {
			values = protowire.AppendVarint(values, value)
		}
		if n.Calls+n.Instructions+uint64(n.Time) > 0 {
			emit(none.bytes(profileSample, none.bytes(sampleLocations, locations).bytes(sampleValues, values)))
		}
	}
	return cmp.Or(err, packed.Close())
}
