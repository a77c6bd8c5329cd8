package operation

import (
	"errors"
	"fmt"
	"net/http"

	"github.com/reprise-faas/reprise/internal/access"
	"github.com/reprise-faas/reprise/recording/store"
)

// A Code is a class of errors.
type Code string

// The codes.
const (
	Invalid         Code = "invalid"
	WholeRecording  Code = "whole-recording" // the REF names one, and an invocation is needed
	Unauthenticated Code = "unauthenticated"
	Forbidden       Code = "forbidden"
	NotFound        Code = "not-found"
	WrongMethod     Code = "wrong-method"
	Conflict        Code = "conflict"
	TooLarge        Code = "too-large"
	Failed          Code = "failed" // such as a replay that diverged
	Busy            Code = "busy"
	Internal        Code = "internal"
	TimedOut        Code = "timed-out"
)

// Status returns the HTTP status of a class.
func (c Code) Status() int {
	switch c {
	case Invalid, WholeRecording:
		return http.StatusBadRequest
	case Unauthenticated:
		return http.StatusUnauthorized
	case Forbidden:
		return http.StatusForbidden
	case NotFound:
		return http.StatusNotFound
	case WrongMethod:
		return http.StatusMethodNotAllowed
	case Conflict:
		return http.StatusConflict
	case TooLarge:
		return http.StatusRequestEntityTooLarge
	case Failed:
		return http.StatusUnprocessableEntity
	case Busy:
		return http.StatusTooManyRequests
	case TimedOut:
		return http.StatusGatewayTimeout
	}
	return http.StatusInternalServerError
}

// An Error is one as it crosses the network.
type Error struct {
	Code    Code   `json:"code"`
	Message string `json:"error"`
}

func (e *Error) Error() string { return e.Message }

// Errorf returns an Error.
func Errorf(code Code, format string, args ...any) error {
	return &Error{code, fmt.Sprintf(format, args...)}
}

// CodeOf returns the class of an error, or "" for nil.
func CodeOf(err error) Code {
	if known, ok := errors.AsType[*Error](err); ok {
		return known.Code
	}
	switch {
	case err == nil:
		return ""
	case errors.Is(err, store.ErrNotFound), errors.Is(err, access.ErrNoToken):
		return NotFound
	case errors.Is(err, access.ErrUnauthenticated):
		return Unauthenticated
	case errors.Is(err, access.ErrExceeds):
		return Forbidden
	case errors.Is(err, access.ErrInvalid):
		return Invalid
	case errors.Is(err, access.ErrExists):
		return Conflict
	}
	return Failed
}

// An ExitStatus ends a command with a status, and no message.
type ExitStatus int

func (s ExitStatus) Error() string { return fmt.Sprintf("exit status %d", int(s)) }
