package rules

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

const (
	maxRules = 256
	example  = "a rule is an item of a YAML list, with id and when, and optionally level and message"
)

// Parse reads a user's rules, and checks that they compile. Errors begin with the number of a line.
func Parse(text []byte) (rules []Rule, _ error) {
	if line := lineOfNegation(text); line > 0 {
		return nil, fmt.Errorf("line %d: a `when` that begins with ! needs quotation marks around it", line)
	}
	for documents := yaml.NewDecoder(bytes.NewReader(text)); ; {
		var document yaml.Node
		if err := documents.Decode(&document); err == io.EOF {
			break
		} else if err != nil {
			return nil, fmt.Errorf("%s; %s; quote a `when` that has \": \" or begins with a sign", strings.TrimPrefix(err.Error(), "yaml: "), example)
		}
		for _, item := range itemsOf(document.Content[0]) {
			rule, err := parseRule(item)
			if err == nil {
				rules = append(rules, rule)
				_, err = compile(rule, rules[:len(rules)-1])
			}
			if err != nil {
				return nil, fmt.Errorf("line %d: %w", item.Line, err)
			}
		}
	}
	if len(rules) == 0 {
		return nil, errors.New("it has no rule; " + example)
	}
	return rules, nil
}

// lineOfNegation finds a "!" that YAML would take for a tag and drop, which turns the rule around.
func lineOfNegation(text []byte) int {
	text = bytes.ReplaceAll(text, []byte{0}, nil) // of UTF-16
	at := regexp.MustCompile(`(?m)(^[\s-]*|[{,]\s*)when:\s+!`).FindIndex(text)
	if at == nil {
		return 0
	}
	return 1 + bytes.Count(text[:at[1]], []byte("\n"))
}

// itemsOf takes a list, one under the key "rules", or a single rule.
func itemsOf(top *yaml.Node) []*yaml.Node {
	if top.Kind == yaml.MappingNode && len(top.Content) == 2 && top.Content[0].Value == "rules" {
		top = top.Content[1]
	}
	if top.Kind == yaml.SequenceNode || top.Tag == "!!null" {
		return top.Content
	}
	return []*yaml.Node{top}
}

func parseRule(item *yaml.Node) (rule Rule, _ error) {
	if item.Kind != yaml.MappingNode {
		return rule, errors.New(example)
	}
	for pair := range slices.Chunk(item.Content, 2) {
		if key := pair[0].Value; !slices.Contains([]string{"id", "level", "message", "when"}, key) {
			return rule, fmt.Errorf("there is no key %.40q; %s", key, example)
		}
	}
	if err := item.Decode(&rule); err != nil {
		return rule, fmt.Errorf("%s; each key comes once, and its value is one text", strings.Join(strings.Fields(err.Error()), " "))
	}
	rule.Level, rule.Message = cmp.Or(Level(strings.ToLower(string(rule.Level))), Warning), strings.TrimSpace(rule.Message)
	return rule, nil
}
