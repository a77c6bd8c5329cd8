package index

import (
	"crypto/cipher"
	"crypto/rand"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"math"
	"slices"

	"github.com/google/uuid"
	"github.com/klauspost/compress/s2"

	"github.com/reprise-faas/reprise/recording/internal/catalog"
)

var little = binary.LittleEndian

// A block has the columns of a catalog, and these, which hold 32 bits for each row.
const (
	recordingColumn = catalog.Columns + iota // as the database numbers them
	catalogColumn                            // likewise; of two entries, that of the later catalog counts
	callHashColumn
	traceHashColumn

	blockColumns
)

// These are far more than a block needs.
const (
	maxRows       = 1 << 20
	maxColumnSize = 1 << 28
)

// A block describes a file of rows in the order of their ids. Each column is packed and sealed
// by itself. No two blocks overlap, and none holds a superseded entry.
type block struct {
	name            string
	firstID, lastID uuid.UUID
	from, until     int64 // when the earliest and the latest call started
	rows, size      int   // size is before compression
	ends            []byte
}

const selectBlocks = `SELECT name, first_id, last_id, earliest, latest, rows, size, ends FROM blocks `

func (b *block) fields() []any {
	return []any{&b.name, &b.firstID, &b.lastID, &b.from, &b.until, &b.rows, &b.size, &b.ends}
}

func (b *block) extent(c catalog.Column) (offset, size int64) {
	if c > 0 {
		offset = int64(little.Uint32(b.ends[4*(c-1):]))
	}
	return offset, int64(little.Uint32(b.ends[4*c:])) - offset
}

// label binds a sealed column to its place.
func (b *block) label(c catalog.Column) []byte { return append([]byte(b.name), byte(c)) }

// A blockError means that a block's file is gone or damaged. The block can be made again.
type blockError struct {
	name string
	err  error
}

func (e *blockError) Error() string { return fmt.Sprintf("block %s of the index: %v", e.name, e.err) }

func hash(text []byte) uint32 { return crc32.ChecksumIEEE(text) }

// traceID returns the second field of a traceparent, or all of any other text.
func traceID(traceparent []byte) []byte {
	if len(traceparent) > 35 && traceparent[2] == '-' && traceparent[35] == '-' {
		return traceparent[3:35]
	}
	return traceparent
}

// A blockWriter makes one block after another.
type blockWriter struct {
	key   cipher.AEAD
	block block
	table catalog.Builder
	words [blockColumns - catalog.Columns][]byte

	plain, packed, file []byte
}

func (w *blockWriter) add(e *entry) {
	started := e.table.Numbers(catalog.Started)[e.row]
	if w.block.rows == 0 {
		w.block = block{name: rand.Text(), firstID: e.id, from: math.MaxInt64, until: math.MinInt64}
	}
	b := &w.block
	b.rows, b.lastID, b.from, b.until = b.rows+1, e.id, min(b.from, started), max(b.until, started)
	w.table.Copy(e.table, e.row)
	call, trace := e.table.Texts(catalog.CallID).At(e.row), e.table.Texts(catalog.Traceparent).At(e.row)
	for i, word := range [...]uint32{e.recording, e.catalog, hash(call), hash(traceID(trace))} {
		w.words[i] = little.AppendUint32(w.words[i], word)
	}
}

// finish returns the block, and its file, which is valid until the next call.
func (w *blockWriter) finish() (block, []byte) {
	b := w.block
	b.size, w.file = w.table.Size(), w.file[:0]
	for c := range blockColumns {
		if c < catalog.Columns {
			w.plain = w.table.AppendColumn(w.plain[:0], c)
		} else {
			words := &w.words[c-catalog.Columns]
			w.plain, *words = append(w.plain[:0], *words...), (*words)[:0]
		}
		packed := w.pack()
		w.file = w.key.Seal(slices.Grow(w.file, len(packed)+w.key.Overhead()), nil, packed, b.label(c))
		b.ends = little.AppendUint32(b.ends, uint32(len(w.file)))
	}
	w.table.Reset()
	w.block = block{}
	return b, w.file
}

// The last byte of a column says how it is packed.
const (
	verbatim = iota
	compressed
)

// pack compresses only what shrinks to a third. Even S2 is slower to undo than the rest is to read.
func (w *blockWriter) pack() []byte {
	if w.packed = s2.Encode(w.packed[:cap(w.packed)], w.plain); 3*len(w.packed) < len(w.plain) {
		return append(w.packed, compressed)
	}
	return append(w.plain, verbatim)
}

// A blockReader reads one block after another, with the same memory.
type blockReader struct {
	key   cipher.AEAD
	shelf shelf

	block   *block
	file    blockFile // nil until a column is needed
	table   catalog.Table
	columns [blockColumns][]byte
	loaded  [blockColumns]bool
	packed  []byte
	failure error
}

func (r *blockReader) open(b *block) {
	r.close()
	r.block, r.loaded, r.failure = b, [blockColumns]bool{}, nil
	if b.rows < 0 || b.rows > maxRows || len(b.ends) != 4*int(blockColumns) {
		b.rows, b.ends, r.failure = 0, make([]byte, 4*blockColumns), errDamaged
	}
	r.table.Reset(b.rows, r.load)
}

func (r *blockReader) close() {
	if r.file != nil {
		r.file.Close()
		r.file = nil
	}
}

// err returns the first failure since open. What was read since then is not to be used.
func (r *blockReader) err() error {
	for _, err := range []error{r.failure, r.table.Err()} {
		if err != nil {
			return &blockError{r.block.name, err}
		}
	}
	return nil
}

func (r *blockReader) load(c catalog.Column) (_ []byte, err error) {
	if r.file == nil {
		if r.file, err = r.shelf.open(r.block.name); err != nil {
			return nil, err
		}
	}
	offset, size := r.block.extent(c)
	if size < 0 || size > maxColumnSize {
		return nil, errDamaged
	}
	r.columns[c] = resize(r.columns[c], int(size))
	if _, err := r.file.ReadAt(r.columns[c], offset); err != nil {
		return nil, err
	}
	data, err := r.key.Open(r.columns[c][:0], nil, r.columns[c], r.block.label(c))
	if err != nil || len(data) == 0 {
		return nil, errDamaged
	}
	data, packing := data[:len(data)-1], data[len(data)-1]
	if packing == verbatim {
		return data, nil
	}
	plainSize, err := s2.DecodedLen(data)
	if err != nil || plainSize > maxColumnSize {
		return nil, errDamaged
	}
	r.packed, r.columns[c] = append(r.packed[:0], data...), resize(r.columns[c], plainSize)
	return s2.Decode(r.columns[c], r.packed)
}

// resize leaves room, since the next block's column is likely to be a little larger.
func resize(b []byte, size int) []byte {
	if size > cap(b) {
		return make([]byte, size, size+size/8)
	}
	return b[:size]
}

// words is a column with 32 bits for each row.
type words []byte

func (w words) at(row int) uint32 { return little.Uint32(w[4*row:]) }

func (r *blockReader) words(c catalog.Column) words {
	if !r.loaded[c] {
		data, err := r.load(c)
		if err == nil && len(data) != 4*r.block.rows {
			err = errDamaged
		}
		if err != nil {
			r.failure, data = err, make([]byte, 4*r.block.rows)
		}
		r.columns[c], r.loaded[c] = data, true
	}
	return r.columns[c]
}
