// Command openapi writes the replay service's OpenAPI file, from the list of operations.
package main

import (
	"cmp"
	"encoding"
	"encoding/json"
	"fmt"
	"log"
	"os"
	"path"
	"reflect"
	"strings"
	"time"

	"github.com/reprise-faas/reprise/internal/operation"
)

type object = map[string]any

const description = "Lists, shows, replays and exports recorded calls. A request with `Accept: " + operation.FramesType +
	"` gets output, remarks and the ending in frames instead, as docs/service.md describes."

const interactiveBody = "The operation's input, in chunks. The request is full duplex: " +
	"the answer arrives while this is still being sent, and may end first."

func main() {
	s, paths := schemas{}, map[string]object{}
	for _, op := range operation.All() {
		route, query, value := op.Describe()
		if paths[route.Path] == nil {
			paths[route.Path] = object{}
		}
		paths[route.Path][strings.ToLower(route.Method)] = s.describe(route, query, value)
	}
	text, err := json.MarshalIndent(object{
		"openapi":  "3.1.0",
		"info":     object{"title": "Reprise replay service", "version": path.Base(operation.Prefix), "description": description},
		"servers":  []object{{"url": operation.Prefix}},
		"security": []object{{"token": []string{}}, {"password": []string{}}},
		"paths":    paths,
		"components": object{"schemas": s, "securitySchemes": object{
			"token": object{"type": "http", "scheme": "bearer"}, "password": object{"type": "http", "scheme": "basic"},
		}},
	}, "", " ")
	if err == nil {
		err = os.WriteFile(os.Args[1], append(text, '\n'), 0o644)
	}
	if err != nil {
		log.Fatal(err)
	}
}

// schemas are those of the named structures.
type schemas object

func (s schemas) describe(route operation.Route, query, value reflect.Type) object {
	parameters := []object{}
	for name, field := range operation.Parameters(query) {
		p := object{"name": name, "in": "query", "description": field.Tag.Get("doc"), "schema": s.ofParameter(field.Type)}
		if strings.Contains(route.Path, "{"+name+"}") {
			p["in"], p["required"] = "path", true
		}
		parameters = append(parameters, p)
	}
	bytes, answer := object{"application/octet-stream": object{}}, object{"schema": s.of(value)}
	success := object{"description": "One object.", "content": object{"application/json": answer}}
	switch route.Shape {
	case operation.Lines:
		success = object{"description": "One object on each line.", "content": object{"application/jsonl": answer}}
	case operation.Bytes:
		success = object{"description": "Bytes, or one object.", "content": object{"application/octet-stream": object{}, "application/json": answer}}
	}
	o := object{"operationId": route.Name, "summary": route.Summary, "parameters": parameters, "responses": object{
		"200": success,
		"default": object{
			"description": "400, 401, 403, 404, 409, 413, 422 for a failure such as a replay that diverged, 429, or 504.",
			"content":     object{"application/json": object{"schema": s.of(reflect.TypeFor[operation.Error]())}},
		},
	}}
	if route.Role != "" {
		o["description"] = fmt.Sprintf("It needs the role %s.", route.Role)
	}
	if route.Upload {
		o["requestBody"] = object{"required": true, "content": bytes}
	}
	if route.Load == operation.Interactive {
		o["requestBody"] = object{"description": interactiveBody, "content": bytes}
		success["description"] = "The operation's output, as it is written."
		success["content"] = bytes
	}
	return o
}

func (s schemas) ofParameter(t reflect.Type) object {
	switch {
	case t.Kind() == reflect.Pointer:
		return s.ofParameter(t.Elem())
	case t == reflect.TypeFor[time.Duration]():
		return object{"type": "string", "examples": []string{"250ms", "2d"}}
	case t == reflect.TypeFor[time.Time]():
		return object{"type": "string", "examples": []string{"2026-03-01T14:05:00Z", "10m"}}
	}
	return s.of(t)
}

// owners has the first type that was met with each name.
var owners = map[string]reflect.Type{}

func (s schemas) of(t reflect.Type) object {
	switch kind := t.Kind(); {
	case kind == reflect.Pointer:
		return s.of(t.Elem())
	case t == reflect.TypeFor[time.Time]():
		return object{"type": "string", "format": "date-time"}
	case kind == reflect.String, t.Implements(reflect.TypeFor[encoding.TextMarshaler]()):
		return object{"type": "string"}
	case t == reflect.TypeFor[[]byte]():
		return object{"type": "string", "contentEncoding": "base64"}
	case kind == reflect.Slice:
		return object{"type": "array", "items": s.of(t.Elem())}
	case kind == reflect.Bool:
		return object{"type": "boolean"}
	case kind == reflect.Float64:
		return object{"type": "number"}
	case kind == reflect.Struct:
		name := t.Name()
		if owners[name] = cmp.Or(owners[name], t); owners[name] != t {
			name = t.String() // with its package
		}
		if s[name] == nil {
			s[name] = object{"type": "object", "properties": s.members(t)}
		}
		return object{"$ref": "#/components/schemas/" + name}
	case kind == reflect.Map:
		return object{"type": "object", "additionalProperties": s.of(t.Elem())}
	case kind == reflect.Interface:
		return object{}
	case t.ConvertibleTo(reflect.TypeFor[int64]()):
		return object{"type": "integer"}
	}
	panic("there is no schema for " + t.String())
}

func (s schemas) members(t reflect.Type) object {
	members := object{}
	for _, field := range reflect.VisibleFields(t) {
		name, omitted, _ := strings.Cut(field.Tag.Get("json"), ",")
		if name == "" || name == "-" {
			continue
		}
		members[name] = s.of(field.Type)
		if kind := field.Type.Kind(); omitted == "" && (kind == reflect.Pointer || kind == reflect.Slice) {
			members[name] = object{"anyOf": []any{members[name], object{"type": "null"}}}
		}
	}
	return members
}
