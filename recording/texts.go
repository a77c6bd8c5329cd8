package recording

import (
	"encoding/binary"
	"fmt"
)

// The limits on the source files that a process has, in all of its archives.
const (
	MaxTexts     = 2000
	MaxTextSize  = 4 << 20
	MaxTextsSize = 32 << 20 // of the archives
)

// AppendTextHead adds to an archive of source files what comes before the text of one.
func AppendTextHead(archive []byte, path string, size int) []byte {
	archive = append(binary.AppendUvarint(archive, uint64(len(path))), path...)
	return binary.AppendUvarint(archive, uint64(size))
}

// ReadTexts puts the files of an archive into texts, by their paths. They share the archive's memory.
func ReadTexts(texts map[string][]byte, archive []byte) error {
	for d := (decoder{shapes: archive}); len(d.shapes) > 0; {
		path, text := d.bytes(), d.bytes()
		if d.err != nil || len(text) > MaxTextSize {
			return fmt.Errorf("an archive of source files is %w", ErrCorrupt)
		}
		if texts[string(path)] = text; len(texts) > MaxTexts {
			return fmt.Errorf("the recording is %w: a process has more than %d source files", ErrCorrupt, MaxTexts)
		}
	}
	return nil
}
