package report

import (
	"errors"
	"io"

	"github.com/reprise-faas/reprise/recording"
)

const maxPiece = 16 << 20 // no pack is larger

var errNotLogged = errors.New("some of the request is not in the log")

// readRequest writes as much of a request as the log has, with no replay.
func readRequest(w io.Writer, r *recording.Recording, in *recording.Invocation) error {
	span := in.Request
	if span.First == 0 || span.Skip < 0 {
		return errNotLogged
	}
	log, err := r.OpenLogAt(in.Log, span.First)
	if err != nil {
		return err
	}
	defer log.Close()
	for first := true; first || span.Size > 0; first = false {
		e, err := log.Next()
		if err != nil {
			return err
		} else if log.Number() > span.Last || e.Kind == recording.Gap {
			return errNotLogged
		}
		for i, f := range e.Effects {
			if f.Op == recording.PrintData && f.Value == recording.StreamRequestHead && in.Stream != 0 {
				if _, err := w.Write(f.Data); err != nil {
					return err
				}
			}
			if f.Op != recording.Received || int32(f.Offset) != span.Descriptor {
				continue
			}
			skip := min(uint64(span.Skip), f.Size)
			size := min(uint64(span.Size), f.Size-skip)
			span.Skip, span.Size = span.Skip-int64(skip), span.Size-int64(size)
			if err := readInput(w, r, e.Effects[:i], f.Addr+skip, size); err != nil {
				return err
			}
		}
	}
	return nil
}

// readInput writes what effects, which come in the order of their addresses, put into a range.
func readInput(w io.Writer, r *recording.Recording, effects []recording.Effect, addr, size uint64) error {
	for _, f := range effects {
		var piece []byte
		switch within := addr - f.Addr; {
		case f.Op == recording.Write && within < uint64(len(f.Data)):
			piece = f.Data[within:][:min(size, uint64(len(f.Data))-within)]
		case f.Op == recording.Copy && f.Source.Kind == recording.Pages && within < f.Size && f.Size <= maxPiece:
			piece = make([]byte, min(size, f.Size-within))
			if err := r.ReadPages(piece, f.Offset+within); err != nil {
				return err
			}
		default:
			continue
		}
		if _, err := w.Write(piece); err != nil {
			return err
		}
		addr, size = addr+uint64(len(piece)), size-uint64(len(piece))
	}
	if size > 0 {
		return errNotLogged
	}
	return nil
}
