package sched

import (
	"flag"

	_ "pgregory.net/rapid" // for its flags
)

// The properties run on the same cases each time, unless -rapid.seed names others.
func init() {
	for name, value := range map[string]string{"rapid.seed": "1", "rapid.nofailfile": "true"} {
		if err := flag.Set(name, value); err != nil {
			panic(err)
		}
	}
}
