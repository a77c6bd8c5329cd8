package fleet

import (
	"net/http"

	"github.com/google/uuid"

	"github.com/reprise-faas/reprise/internal/faas"
)

type callerKey struct{}

// Caller reports whether a request comes from a replica, and gives the invocation that has made it, if
// that can be told: it is the one whose id or X-Call-Id the request passes on, or the only one in flight.
// So a function can claim no call but its own for a parent.
func Caller(request *http.Request) (parent uuid.UUID, isReplica bool) {
	r, isReplica := request.Context().Value(callerKey{}).(*replica)
	if !isReplica {
		return uuid.Nil, false
	}
	passed, _ := uuid.Parse(request.Header.Get(faas.InvocationHeader))
	r.function.mu.Lock()
	defer r.function.mu.Unlock()
	matches := 0
	for _, c := range r.calls {
		if c.ID == passed || len(r.calls) == 1 {
			return c.ID, true
		} else if c.callID == request.Header.Get("X-Call-Id") {
			parent, matches = c.ID, matches+1
		}
	}
	if matches != 1 {
		return uuid.Nil, true
	}
	return parent, true
}
