// Package gateway serves the OpenFaaS API.
package gateway

import (
	"context"
	"log/slog"
	"net/http"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/reprise-faas/reprise/internal/access"
	"github.com/reprise-faas/reprise/provider/internal/sandbox"
)

// Config describes a Gateway. Dir, Runtime and Authority are required.
type Config struct {
	Dir        string // its own folder, which it makes
	Runtime    sandbox.Runtime
	Authority  *access.Authority
	Registerer prometheus.Registerer
	// Version and Commit are for /system/info.
	Version, Commit string
	Log             *slog.Logger
}

// A Gateway is the handler of /system/, /function/, /async-function/ and /healthz.
type Gateway struct{}

// New starts the functions that are kept in the folder, and does not wait for them.
func New(Config) (*Gateway, error) { return &Gateway{}, nil }

func (*Gateway) ServeHTTP(w http.ResponseWriter, r *http.Request) { http.NotFound(w, r) }

// Close lets the calls in flight end, until ctx does, and then stops every replica.
func (*Gateway) Close(context.Context) error { return nil }
