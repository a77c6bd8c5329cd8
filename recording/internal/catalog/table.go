package catalog

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/google/uuid"

	"github.com/reprise-faas/reprise/recording"
)

const idSize = 16

// A Loader returns the bytes of a column. They must stay valid as long as the Table is used.
type Loader func(Column) ([]byte, error)

// A Table reads a catalog. It loads and checks a column when that is first used. One that cannot be
// read seems to hold zeros, and Err says so. A Table is for one goroutine at a time.
type Table struct {
	rows    int
	load    Loader
	columns [Columns]loadedColumn
	err     error
}

type loadedColumn struct {
	loaded  bool
	numbers []int64 // of a column of texts, where each ends
	data    []byte
}

// Decode opens the catalog that Builder.Append made. The Table refers to data.
func Decode(data []byte) (*Table, error) {
	r, err := begin(data)
	if err != nil {
		return nil, err
	}
	rows, count := r.number(), r.number()
	var columns [Columns][]byte
	for c := Column(0); int64(c) < count && !r.failed; c++ {
		if column := r.bytes(); c < Columns { // a later release may add some
			columns[c] = column
		}
	}
	if size := int64(len(columns[IDs])); !r.whole() || count < int64(Columns) || size%idSize != 0 || size/idSize != rows {
		return nil, errMalformed
	}
	t := new(Table)
	t.Reset(int(rows), func(c Column) ([]byte, error) { return columns[c], nil })
	return t, nil
}

func begin(data []byte) (reader, error) {
	switch {
	case len(data) == 0 || data[0] == 0:
		return reader{}, errMalformed
	case data[0] > version:
		return reader{}, fmt.Errorf("a catalog is %w; upgrade reprise", recording.ErrNewerFormat)
	}
	return reader{rest: data[1:]}, nil
}

// Reset makes t read columns that are kept apart, and reuses its memory.
func (t *Table) Reset(rows int, load Loader) {
	t.rows, t.load, t.err = rows, load, nil
	for c := range t.columns {
		t.columns[c].loaded = false
	}
}

// Rows returns the number of invocations.
func (t *Table) Rows() int { return t.rows }

// Err returns the first error in reading a column or a record.
func (t *Table) Err() error { return t.err }

// Check loads every column, and returns Err.
func (t *Table) Check() error {
	for c := range Columns {
		t.column(c)
	}
	return t.err
}

func (t *Table) column(c Column) *loadedColumn {
	if !t.columns[c].loaded {
		t.loadColumn(c)
	}
	return &t.columns[c]
}

func (t *Table) loadColumn(c Column) {
	column := &t.columns[c]
	data, err := t.load(c)
	if !column.parse(c, t.rows, data) || err != nil {
		t.err = cmp.Or(t.err, err, errMalformed)
		clear(column.numbers)
		column.data = nil
	}
	column.loaded = true
}

func (l *loadedColumn) parse(c Column, rows int, data []byte) (ok bool) {
	if l.data = data; c < Started {
		return c != IDs || len(data) == rows*idSize
	}
	r := reader{rest: data}
	l.numbers = slices.Grow(l.numbers[:0], rows)[:rows]
	r.numbers(l.numbers)
	if c.holdsNumbers() && !c.rises() {
		return r.whole()
	}
	var sum, signs int64
	for i, n := range l.numbers {
		sum += n
		l.numbers[i], signs = sum, signs|n|sum
	}
	if l.data = r.rest; c.holdsTexts() {
		return !r.failed && signs >= 0 && sum == int64(len(r.rest))
	}
	return r.whole()
}

// ID returns a row's id.
func (t *Table) ID(row int) uuid.UUID {
	ids := t.column(IDs).data
	if ids == nil {
		return uuid.Nil
	}
	return uuid.UUID(ids[row*idSize:])
}

// Numbers returns a column of numbers.
func (t *Table) Numbers(c Column) []int64 { return t.column(c).numbers }

// Texts returns a column of texts.
func (t *Table) Texts(c Column) Texts {
	column := t.column(c)
	return Texts{column.data, column.numbers}
}

// Texts are those of one column.
type Texts struct {
	Data []byte  // all of them, end to end
	Ends []int64 // for each row, where its text ends in Data
}

// At returns a row's text.
func (t Texts) At(row int) []byte {
	if row == 0 {
		return t.Data[:t.Ends[0]]
	}
	return t.Data[t.Ends[row-1]:t.Ends[row]]
}
