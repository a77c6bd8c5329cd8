//go:build linux && amd64

package golang

import (
	"cmp"
	"errors"
	"fmt"
	"go/ast"
	"go/constant"
	"go/parser"
	"go/types"
	"strconv"
	"strings"

	"github.com/go-delve/delve/pkg/dwarf/godwarf"

	"github.com/reprise-faas/reprise/replay/debug/internal/program"
)

// A result is a value of the program's, or else a constant, which has a type if it was computed from such a
// value. With neither, it is nil.
type result struct {
	value
	constant constant.Value
}

var errUnavailable = errors.New("the compiler has done away with that value here; step back to where it is still used")

// evaluate takes Go's expressions, without conversions and without calls other than len and cap.
func (s *scope) evaluate(expression string) (shown program.Value, err error) {
	tree, err := parser.ParseExpr(expression)
	if err != nil {
		return shown, fmt.Errorf("that is no Go expression: %w", err)
	}
	r, err := s.eval(tree)
	switch {
	case err != nil:
		return shown, err
	case r.Program != nil:
		return r.show(expression), nil
	case r.constant == nil:
		return program.Value{Name: expression, Text: "nil"}, nil
	}
	text := r.constant.ExactString()
	if r.constant.Kind() == constant.Float {
		number, _ := constant.Float64Val(r.constant)
		if text = strconv.FormatFloat(number, 'g', -1, 64); r.typ != nil && r.typ.Size() == 4 {
			text = strconv.FormatFloat(number, 'g', -1, 32)
		}
	}
	return program.Value{Name: expression, Text: text, True: text == "true"}, nil
}

func (s *scope) eval(tree ast.Expr) (result, error) {
	switch e := tree.(type) {
	case *ast.ParenExpr:
		return s.eval(e.X)
	case *ast.BasicLit:
		return compute(tree, nil, func() constant.Value { return constant.MakeFromLiteral(e.Value, e.Kind, 0) })
	case *ast.Ident:
		return s.lookUp(e.Name)
	case *ast.SelectorExpr:
		return s.selectField(e)
	case *ast.StarExpr:
		pointer, err := s.operand(e.X)
		if err == nil && pointer.target().missing {
			err = fmt.Errorf("%s points to nothing", types.ExprString(e.X))
		}
		return result{value: pointer.target()}, err
	case *ast.IndexExpr:
		return s.index(e)
	case *ast.CallExpr:
		return s.measure(e)
	case *ast.UnaryExpr:
		x, err := s.scalar(e.X)
		if err != nil {
			return result{}, err
		}
		return compute(tree, x.typ, func() constant.Value { return constant.UnaryOp(e.Op, x.constant, 0) })
	case *ast.BinaryExpr:
		return s.binary(e)
	}
	return result{}, fmt.Errorf("%s is not an expression that can be evaluated here", types.ExprString(tree))
}

func (s *scope) lookUp(name string) (result, error) {
	for _, v := range s.variables() {
		if v.name == name {
			return result{value: v.value}, nil
		}
	}
	function := nameOf(s.call)
	base := strings.LastIndexByte(function, '/') + 1
	pack, _, _ := strings.Cut(function[base:], ".")
	if v, ok := s.info.global(s.Program, function[:base]+pack+"."+name); ok {
		return result{value: v}, nil
	} else if name == "true" || name == "false" {
		return result{constant: constant.MakeBool(name == "true")}, nil
	} else if name == "nil" {
		return result{}, nil
	}
	return result{}, fmt.Errorf("there is no variable %s here", name)
}

// operand evaluates to a value of the program's.
func (s *scope) operand(tree ast.Expr) (value, error) {
	r, err := s.eval(tree)
	if err != nil || r.Program == nil {
		return value{Program: s.Program, missing: true}, cmp.Or(err, fmt.Errorf("%s is not a variable", types.ExprString(tree)))
	} else if r.missing {
		return r.value, errUnavailable
	}
	return r.concrete(), nil
}

func (s *scope) selectField(e *ast.SelectorExpr) (result, error) {
	v, err := s.operand(e.X)
	if global, ok := s.info.global(s.Program, types.ExprString(e)); ok && err != nil {
		return result{value: global}, nil
	} else if err != nil {
		return result{}, err
	}
	// Embedded fields are searched from the shallowest.
	for queue := []value{v}; len(queue) > 0 && len(queue) < program.MaxParts; queue = queue[1:] {
		holder := queue[0]
		if _, ok := underlying(holder.typ).(*godwarf.PtrType); ok {
			if holder = holder.target(); holder.missing && len(queue) == 1 {
				return result{}, fmt.Errorf("%s is nil, or is not available here", types.ExprString(e.X))
			}
		}
		for _, f := range holder.fields() {
			if f.Name == e.Sel.Name {
				return result{value: holder.field(f.Name)}, nil
			} else if f.Embedded && !holder.missing {
				queue = append(queue, holder.field(f.Name))
			}
		}
	}
	return result{}, fmt.Errorf("%s has no field %s", v.shortType(), e.Sel.Name)
}

func (s *scope) index(e *ast.IndexExpr) (result, error) {
	v, err := s.operand(e.X)
	if err != nil {
		return result{}, err
	}
	key, err := s.scalar(e.Index)
	if err != nil {
		return result{}, err
	}
	if _, isMap := underlying(v.typ).(*godwarf.MapType); isMap {
		for _, each := range v.entries(8 * maxGroups) {
			if other, err := each.key.scalar(); err == nil && isSame(other, key) {
				return result{value: each.value}, nil
			}
		}
		return result{}, fmt.Errorf("%s has no key %s", types.ExprString(e.X), key.constant)
	}
	if key.constant.Kind() == constant.Int {
		if i, exact := constant.Int64Val(key.constant); exact && i >= 0 && i < int64(v.length()) {
			return result{value: v.element(int(i))}, nil
		}
	}
	return result{}, fmt.Errorf("%s has %d elements, and none at %s", types.ExprString(e.X), v.length(), key.constant)
}

func (s *scope) measure(e *ast.CallExpr) (result, error) {
	name := types.ExprString(e.Fun)
	if name != "len" && name != "cap" || len(e.Args) != 1 {
		return result{}, errors.New("of functions, only len and cap can be called")
	}
	v, err := s.operand(e.Args[0])
	if size := v.field(name); size.typ != nil && !size.isKnown() {
		return result{}, errUnavailable
	} else if size.typ != nil {
		return result{value: size}, err
	}
	return result{constant: constant.MakeInt64(int64(v.length()))}, err
}
