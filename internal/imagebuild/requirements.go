package imagebuild

import (
	"fmt"
	"path/filepath"
	"strings"
	"unicode"
)

// maxIncludes bounds the files that one requirements.txt brings in with -r, and so ends a loop.
const maxIncludes = 100

// A requirement is a line of requirements.txt, without its options. Python reads the rest.
type requirement struct {
	Text  string `json:"text"`
	Where string `json:"where"`
}

// readRequirements reads a file, and those that it includes.
func readRequirements(dir, shown string) (all []requirement, err error) {
	names := []string{"requirements.txt"}
	for i := 0; i < len(names); i++ {
		if i > maxIncludes {
			return nil, fmt.Errorf("%s includes more than %d files: look for one that includes itself", filepath.Join(shown, names[0]), maxIncludes)
		}
		path, where := names[i], names[i]
		if !filepath.IsAbs(path) {
			path, where = filepath.Join(dir, path), filepath.Join(shown, path)
		}
		text, err := readManifest(path)
		if err != nil {
			return nil, err
		}
		found, includes, err := parseRequirements(text, where)
		if err != nil {
			return nil, err
		}
		for _, include := range includes {
			if !filepath.IsAbs(include) {
				include = filepath.Join(filepath.Dir(names[i]), include)
			}
			names = append(names, include)
		}
		all = append(all, found...)
	}
	return all, nil
}

func parseRequirements(text, file string) (found []requirement, includes []string, err error) {
	var joined strings.Builder
	for i, line := range strings.Split(strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(text)+"\n", "\n") {
		line, _, _ = strings.Cut(" "+strings.Join(strings.Fields(line), " "), " #")
		line, continues := strings.CutSuffix(line, `\`)
		if joined.WriteString(line); continues {
			continue
		}
		line = strings.TrimSpace(joined.String())
		joined.Reset()

		where := fmt.Sprintf("%s:%d", file, i+1)
		include, isInclude := cutOption(line, "-r", "--requirement")
		_, isEditable := cutOption(line, "-e", "--editable")
		switch {
		case strings.ContainsFunc(line, unicode.IsControl):
			return nil, nil, fmt.Errorf("%s is not text: save the file as UTF-8", where)
		case isInclude:
			includes = append(includes, include)
		case isEditable:
			return nil, nil, fmt.Errorf("%s: an editable package cannot be copied: install it without -e, and list it by name", where)
		case line != "" && line[0] != '-': // other options only say where pip finds packages
			line, _, _ = strings.Cut(line, " --")
			found = append(found, requirement{strings.TrimSpace(line), where})
		}
	}
	return found, includes, nil
}

func cutOption(line string, spellings ...string) (value string, found bool) {
	for _, option := range spellings {
		if value, found := strings.CutPrefix(line, option); found {
			return strings.Trim(value, `= "'`), true
		}
	}
	return "", false
}
