package openfaas

import (
	"errors"
	"fmt"
	"net/http"
)

// An Error is one that a client is told, with a status.
type Error struct {
	Status  int
	Message string
}

func (e *Error) Error() string { return e.Message }

// Errorf returns an Error.
func Errorf(status int, format string, args ...any) error {
	return &Error{status, fmt.Sprintf(format, args...)}
}

// Invalidf returns the Error for a request that makes no sense.
func Invalidf(format string, args ...any) error {
	return Errorf(http.StatusBadRequest, format, args...)
}

// StatusOf returns the status for any error.
func StatusOf(err error) int {
	if e, ok := errors.AsType[*Error](err); ok {
		return e.Status
	}
	return http.StatusInternalServerError
}
