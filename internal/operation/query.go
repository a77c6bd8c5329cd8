package operation

import (
	"errors"
	"fmt"
	"iter"
	"maps"
	"net/url"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/reprise-faas/reprise/internal/when"
)

// The limits on a query.
const (
	maxValue  = 4096 // bytes
	maxValues = 256  // of one parameter
)

// Parameters yields the fields of a query's type, by the names in their tags.
func Parameters(query reflect.Type) iter.Seq2[string, reflect.StructField] {
	return func(yield func(string, reflect.StructField) bool) {
		for _, field := range reflect.VisibleFields(query) {
			if name := field.Tag.Get("query"); name != "" && !yield(name, field) {
				return
			}
		}
	}
}

// encodeQuery returns a path and a query. A parameter that the path names in braces goes there.
func encodeQuery(path string, query any) string {
	q, values := reflect.ValueOf(query), url.Values{}
	for name, field := range Parameters(q.Type()) {
		switch value := q.FieldByIndex(field.Index); {
		case strings.Contains(path, "{"+name+"}"):
			path = strings.Replace(path, "{"+name+"}", url.PathEscape(value.String()), 1)
		case value.Kind() == reflect.Slice:
			for i := range value.Len() {
				values.Add(name, value.Index(i).String())
			}
		case value.IsZero():
		case field.Type == reflect.TypeFor[time.Time]():
			values.Set(name, value.Interface().(time.Time).Format(time.RFC3339Nano))
		default:
			values.Set(name, fmt.Sprint(reflect.Indirect(value)))
		}
	}
	return strings.TrimSuffix(path+"?"+values.Encode(), "?")
}

// decodeQuery refuses a name that it does not know: a misspelt dryRun must not erase anything.
func decodeQuery(values url.Values, query any) error {
	q := reflect.ValueOf(query).Elem()
	fields := maps.Collect(Parameters(q.Type()))
	for _, name := range slices.Sorted(maps.Keys(values)) {
		field, known := fields[name]
		switch texts := values[name]; {
		case !known:
			return fmt.Errorf("there is no parameter %.40q here; there are %q", name, slices.Sorted(maps.Keys(fields)))
		case len(texts) > maxValues:
			return fmt.Errorf("%s may be given at most %d times", name, maxValues)
		case len(texts) > 1 && field.Type.Kind() != reflect.Slice:
			return fmt.Errorf("%s may be given only once", name)
		}
		for _, text := range values[name] {
			if len(text) > maxValue {
				return fmt.Errorf("%s is over the limit of %d bytes", name, maxValue)
			} else if err := setParameter(q.FieldByIndex(field.Index), text); err != nil {
				return fmt.Errorf("%s is %.40q: %w", name, text, err)
			}
		}
	}
	return nil
}

func setParameter(v reflect.Value, text string) (err error) {
	switch to := v.Addr().Interface().(type) {
	case *string:
		*to = text
	case *[]string:
		*to = append(*to, text)
	case *bool:
		*to, err = strconv.ParseBool(text)
	case *int:
		*to, err = strconv.Atoi(text)
	case *int64:
		*to, err = strconv.ParseInt(text, 10, 64)
	case *float64:
		*to, err = strconv.ParseFloat(text, 64)
	case *time.Duration:
		*to, err = when.Duration(text)
	case *time.Time:
		*to, err = when.Time(text, time.Now())
	default: // a pointer, for which zero is not the same as absent
		v.Set(reflect.New(v.Type().Elem()))
		return setParameter(v.Elem(), text)
	}
	if _, ok := errors.AsType[*strconv.NumError](err); ok {
		return fmt.Errorf("it must be of type %s", v.Kind())
	}
	return err
}
