// Package function is the chain's last link: it works out the tax on a price.
package function

import (
	"encoding/json"
	"net/http"
	"strconv"
)

const taxPercent = 20

// Handle answers one call.
func Handle(w http.ResponseWriter, r *http.Request) {
	cents, err := strconv.ParseUint(r.URL.Query().Get("cents"), 10, 48)
	if err != nil {
		http.Error(w, "cents must be a whole number below 2^48", http.StatusBadRequest)
		return
	}
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(map[string]uint64{"tax": cents * taxPercent / 100})
}
