package main

import (
	"reflect"
	"testing"

	"github.com/reprise-faas/reprise/internal/operation"
)

func TestAnInteractiveRouteHasBytesBothWays(t *testing.T) {
	empty := reflect.TypeFor[struct{}]()
	o := schemas{}.describe(operation.Route{Load: operation.Interactive}, empty, empty)
	for name, part := range map[string]any{"request": o["requestBody"], "answer": o["responses"].(object)["200"]} {
		if part, _ := part.(object); !reflect.DeepEqual(part["content"], object{"application/octet-stream": object{}}) {
			t.Errorf("the %s is %v", name, part)
		}
	}
}
