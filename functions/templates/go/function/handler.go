// Package function is a handler to start from.
package function

import (
	"cmp"
	"fmt"
	"io"
	"net/http"
)

// Handle answers one call.
func Handle(w http.ResponseWriter, r *http.Request) {
	name, err := io.ReadAll(r.Body)
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	_, _ = fmt.Fprintf(w, "Hello, %s\n", cmp.Or(string(name), "world"))
}
