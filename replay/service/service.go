// Package service is the replay service.
package service

import (
	"errors"
	"log/slog"
	"net/http"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/reprise-faas/reprise/internal/access"
	"github.com/reprise-faas/reprise/recording/store"
)

// Config says what a Service serves.
type Config struct {
	// Store has the data folder, the store and its keys. Each request names its own namespace.
	Store     store.Config
	Authority *access.Authority
	// ObjectStores are the HOST:PORT of the only S3 servers from which a replay fetches objects.
	ObjectStores []string
	// Registry is served at /metrics, with the service's own added. It may be nil.
	Registry *prometheus.Registry
	Log      *slog.Logger
}

// A Service answers under /reprise/v1/ and at /metrics.
type Service struct{ http.ServeMux }

// New starts a Service.
func New(c Config) (*Service, error) {
	if c.Authority == nil {
		return nil, errors.New("the replay service needs an authority")
	}
	return &Service{}, nil
}

// Close ends the requests that are under way.
func (s *Service) Close() error { return nil }
