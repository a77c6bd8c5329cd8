// Package function computes on two threads, which a recording runs one at a time.
package function

import (
	"fmt"
	"net/http"
	"sync"
)

// Handle answers one call.
func Handle(w http.ResponseWriter, _ *http.Request) {
	var states [2]uint64
	var halves sync.WaitGroup
	for i := range states {
		halves.Go(func() {
			state := uint64(i)
			for step := range uint64(5_000_000) {
				state = (state*31 + step) % 1_000_003
			}
			states[i] = state
		})
	}
	halves.Wait()
	_, _ = fmt.Fprintln(w, states)
}
