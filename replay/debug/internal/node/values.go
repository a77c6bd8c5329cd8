//go:build linux && amd64

package node

import (
	"cmp"
	"encoding/json"
	"slices"
	"strconv"
	"strings"

	"github.com/reprise-faas/reprise/replay/debug/internal/program"
)

// An object is any value, as the inspector describes it.
type object struct {
	Type, Subtype, ClassName string
	Value                    json.RawMessage
	Description, ObjectID    string
	Preview                  *preview
}

type preview struct {
	Description string
	Type        string
	Overflow    bool
	Properties  []struct{ Name, Type, Subtype, Value string }
	Entries     []struct{ Key, Value *preview }
}

func (a *agent) value(name string, o object) program.Value {
	v := program.Value{Name: name, Type: cmp.Or(o.ClassName, o.Subtype, o.Type), Text: o.format()}
	v.True = !slices.Contains([]string{"undefined", "null", "false", "0", "-0", "NaN", "0n", `""`}, v.Text)
	if o.ObjectID != "" && o.Type == "object" {
		v.Parts = func() ([]program.Value, error) { return a.parts(o) }
	}
	return v
}

func (a *agent) parts(o object) (parts []program.Value, err error) {
	type property struct {
		Name  string
		Value *object
		Get   *object
	}
	var found struct{ Result, InternalProperties, PrivateProperties []property }
	params := map[string]any{"objectId": o.ObjectID, "ownProperties": true, "generatePreview": true}
	// The inspector would describe each of a million elements.
	if _, length, _ := strings.Cut(o.Description, "("); (o.Subtype == "array" || o.Subtype == "typedarray") && len(length) > len("999)") {
		var first evaluation
		err = a.ask("Runtime.callFunctionOn", map[string]any{
			"objectId": o.ObjectID, "functionDeclaration": "function () { return Array.prototype.slice.call(this, 0, " + strconv.Itoa(program.MaxParts) + ") }",
		}, &first)
		params["objectId"] = first.Result.ObjectID
	}
	if err == nil {
		err = a.ask("Runtime.getProperties", params, &found)
	}
	for _, p := range slices.Concat(found.Result, found.PrivateProperties, found.InternalProperties) {
		switch {
		case p.Name == "[[Prototype]]", len(parts) == program.MaxParts:
		case p.Value != nil:
			parts = append(parts, a.value(p.Name, *p.Value))
		case p.Get != nil:
			parts = append(parts, program.Value{Name: p.Name, Text: "(getter)"})
		}
	}
	return parts, err
}

func quote(text string, most int) string {
	if runes := []rune(text); len(runes) > most {
		return strconv.Quote(string(runes[:most])) + "..."
	}
	return strconv.Quote(text)
}

func (o object) format() string {
	var text string
	switch firstLine, _, _ := strings.Cut(o.Description, "\n"); {
	case o.Type == "string" && json.Unmarshal(o.Value, &text) == nil:
		return quote(text, program.MaxText)
	case o.Type == "undefined":
		return o.Type
	case o.Type == "function":
		return "[function]"
	case o.Description == "":
		return string(o.Value)
	case o.Preview == nil || o.Subtype == "error" || o.Subtype == "date" || o.Subtype == "regexp":
		return firstLine
	}
	return o.Preview.format(o.Subtype == "array" || o.Subtype == "typedarray")
}

func (p *preview) format(isList bool) string {
	var parts []string
	for _, e := range p.Entries {
		if parts = append(parts, e.Value.brief()); e.Key != nil {
			parts[len(parts)-1] = e.Key.brief() + " => " + e.Value.brief()
		}
	}
	for _, property := range p.Properties {
		text := (&preview{Type: property.Type, Description: property.Value}).brief()
		if _, err := strconv.Atoi(property.Name); err == nil && isList {
			parts = append(parts, text)
		} else if len(p.Entries) == 0 && !isList {
			parts = append(parts, property.Name+": "+text)
		}
	}
	count, opening, closing := len(parts), strings.TrimPrefix(p.Description+" {", "Object "), "}"
	if p.Overflow {
		parts, count = append(parts, "..."), count+1
	}
	if isList {
		if opening, closing = p.Description+" [", "]"; strings.HasPrefix(opening, "Array(") {
			opening = "["
		}
	}
	return program.Preview(opening, closing, count, func(i int) string { return parts[i] })
}

func (p *preview) brief() string {
	switch {
	case p == nil:
		return ""
	case p.Type == "string":
		return quote(p.Description, program.MaxText/10)
	case p.Type == "function":
		return "[function]"
	case p.Description == "Object":
		return "{...}"
	}
	line, _, _ := strings.Cut(p.Description, "\n")
	return line
}
