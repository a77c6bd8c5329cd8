// Package function multiplies two random n x n matrices in plain loops, and describes the machine.
package function

import (
	"cmp"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"net/http"
	"os"
	"path"
	"strconv"
	"time"
)

const maxN = 2000

type matrix [][]int

func newMatrix(n int, value func() int) matrix {
	m := make(matrix, n)
	for i := range m {
		m[i] = make([]int, n)
		for j := range m[i] {
			m[i][j] = value()
		}
	}
	return m
}

func multiply(a, b matrix) matrix {
	n := len(a)
	product := newMatrix(n, func() int { return 0 })
	for i := range n {
		for j := range n {
			for k := range n {
				product[i][j] += a[i][k] * b[k][j]
			}
		}
	}
	return product
}

func (m matrix) checksum() (total int) {
	for _, row := range m {
		for _, value := range row {
			total = (total*31 + value) % 1_000_000_007
		}
	}
	return total
}

// Handle answers one call.
func Handle(w http.ResponseWriter, r *http.Request) {
	n, err := strconv.Atoi(cmp.Or(r.URL.Query().Get("n"), "100"))
	if err != nil || n < 1 || n > maxN {
		http.Error(w, fmt.Sprint("n must be a whole number from 1 to ", maxN), http.StatusBadRequest)
		return
	}
	machine := map[string]string{}
	for _, name := range []string{"/proc/self/cgroup", "/proc/cpuinfo", "/proc/meminfo", "/proc/uptime"} {
		text, err := os.ReadFile(name)
		if err != nil {
			http.Error(w, err.Error(), http.StatusInternalServerError)
			return
		}
		machine[path.Base(name)] = string(text)
	}
	random := func() int { return rand.IntN(100) }
	start := time.Now()
	product := multiply(newMatrix(n, random), newMatrix(n, random))
	milliseconds := time.Since(start).Seconds() * 1000

	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(map[string]any{"n": n, "checksum": product.checksum(), "milliseconds": milliseconds, "machine": machine})
}
