package index

import (
	"context"
	"database/sql"
	"fmt"

	"github.com/google/uuid"
)

func (t *tx) statement(query string) (s *sql.Stmt, err error) {
	if s = t.statements[query]; s == nil {
		if s, err = t.conn.PrepareContext(context.Background(), query); err == nil {
			t.statements[query] = s
		}
	}
	return s, err
}

func (t *tx) script(statements string) error {
	_, err := t.conn.ExecContext(context.Background(), statements)
	return err
}

func (t *tx) exec(query string, args ...any) error {
	s, err := t.statement(query)
	if err == nil {
		_, err = s.Exec(args...)
	}
	return err
}

// each visits the rows of a query. visit runs no statement.
func (t *tx) each(query string, args []any, visit func(*sql.Rows) error) error {
	s, err := t.statement(query)
	if err != nil {
		return err
	}
	rows, err := s.Query(args...)
	if err != nil {
		return err
	}
	defer rows.Close()
	for rows.Next() {
		if err := visit(rows); err != nil {
			return fmt.Errorf("%w: %w", errDamaged, err)
		}
	}
	return rows.Err()
}

// A row is a pointer to a struct that a query fills.
type row[T any] interface {
	*T
	fields() []any
}

func all[T any, P row[T]](q querier, query string, args ...any) (list []P, err error) {
	err = q.each(query, args, func(rows *sql.Rows) error {
		list = append(list, new(T))
		return rows.Scan(list[len(list)-1].fields()...)
	})
	return list, err
}

// one gives nil if there is no row.
func one[T any, P row[T]](q querier, query string, args ...any) (P, error) {
	list, err := all[T, P](q, query+` LIMIT 1`, args...)
	if len(list) == 0 || err != nil {
		return nil, err
	}
	return list[0], nil
}

func column[T any](q querier, query string, args ...any) (list []T, err error) {
	err = q.each(query, args, func(rows *sql.Rows) error {
		list = append(list, *new(T))
		return rows.Scan(&list[len(list)-1])
	})
	return list, err
}

// value gives zero if there is no row.
func value[T any](q querier, query string, args ...any) (v T, err error) {
	err = q.each(query, args, func(rows *sql.Rows) error { return rows.Scan(&v) })
	return v, err
}

// idBytes is how an id is passed to a statement. By itself it would be passed as text.
func idBytes(id uuid.UUID) []byte { return id[:] }
