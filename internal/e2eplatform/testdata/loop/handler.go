package function

import (
	"fmt"
	"net/http"
	"strconv"
)

// The loop calls nothing, so it holds up the runtime's own threads.
func Handle(w http.ResponseWriter, r *http.Request) {
	steps, _ := strconv.ParseUint(r.URL.Query().Get("steps"), 10, 64)
	state := uint64(1)
	for step := range steps {
		state = (state*31 + step) % 1_000_003
	}
	fmt.Fprint(w, state)
}
