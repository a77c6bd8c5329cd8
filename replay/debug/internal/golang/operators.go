//go:build linux && amd64

package golang

import (
	"cmp"
	"fmt"
	"go/ast"
	"go/constant"
	"go/token"
	"go/types"
	"slices"

	"github.com/go-delve/delve/pkg/dwarf/godwarf"
)

// scalar evaluates to a constant.
func (s *scope) scalar(tree ast.Expr) (result, error) {
	r, err := s.eval(tree)
	switch {
	case err != nil:
		return r, err
	case r.Program != nil:
		return r.scalar()
	case r.constant == nil:
		return result{constant: constant.MakeInt64(0)}, nil
	}
	return r, nil
}

// scalar gives what an interface holds. A pointer, or anything else that can be nil, is its first word.
func (v value) scalar() (result, error) {
	if v = v.concrete(); !v.isKnown() {
		return result{}, errUnavailable
	}
	r := result{value: value{typ: v.typ}}
	switch underlying(v.typ).(type) {
	case *godwarf.BoolType:
		r.constant = constant.MakeBool(v.unsigned() != 0)
	case *godwarf.IntType:
		r.constant = constant.MakeInt64(v.signed())
	case *godwarf.FloatType:
		r.constant = constant.MakeFloat64(v.float())
	case *godwarf.StringType:
		if r.constant = constant.MakeString(v.text()); len(v.text()) < v.length() {
			return result{}, fmt.Errorf("a string of %d bytes is too long to be computed with", v.length())
		}
	case *godwarf.StructType, *godwarf.ArrayType, *godwarf.ComplexType:
		return result{}, fmt.Errorf("a %s cannot be computed with", v.shortType())
	default:
		r.constant = constant.MakeUint64(v.unsigned())
	}
	return r, nil
}

// compareWithNil looks at an interface itself, which is not nil for holding a nil pointer or a zero.
func (s *scope) compareWithNil(e *ast.BinaryExpr, other ast.Expr) (result, error) {
	r, err := s.eval(other)
	switch underlying(r.typ).(type) {
	case *godwarf.SliceType:
		r.value = r.field("array")
	case *godwarf.PtrType, *godwarf.InterfaceType, *godwarf.MapType, *godwarf.ChanType, *godwarf.FuncType:
	default:
		return result{}, cmp.Or(err, fmt.Errorf("%s cannot be nil", types.ExprString(other)))
	}
	if !r.isKnown() {
		return result{}, errUnavailable
	}
	return result{constant: constant.MakeBool((r.unsigned() == 0) == (e.Op == token.EQL))}, nil
}

func (s *scope) binary(e *ast.BinaryExpr) (result, error) {
	sides := []ast.Expr{e.X, e.Y}
	isNil := func(side ast.Expr) bool { name, ok := ast.Unparen(side).(*ast.Ident); return ok && name.Name == "nil" }
	if i := slices.IndexFunc(sides, isNil); i >= 0 && (e.Op == token.EQL || e.Op == token.NEQ) {
		return s.compareWithNil(e, sides[1-i])
	}
	x, err := s.scalar(e.X)
	if err != nil {
		return result{}, err
	} else if c := x.constant; c.Kind() == constant.Bool && (e.Op == token.LAND && !constant.BoolVal(c) || e.Op == token.LOR && constant.BoolVal(c)) {
		return x, nil
	}
	y, err := s.scalar(e.Y)
	if err != nil {
		return result{}, err
	}
	typ := cmp.Or(x.typ, y.typ)
	if e.Op == token.SHL || e.Op == token.SHR {
		typ = x.typ
	}
	return compute(e, typ, func() constant.Value { return operate(round(x.constant, typ), e.Op, round(y.constant, typ)) })
}

func isSame(x, y result) bool {
	same := operate(x.constant, token.EQL, round(y.constant, x.typ))
	return same.Kind() == constant.Bool && constant.BoolVal(same)
}

func isNumber(c constant.Value) bool { return c.Kind() == constant.Int || c.Kind() == constant.Float }

func operate(x constant.Value, op token.Token, y constant.Value) constant.Value {
	const longestShift = 1024
	switch {
	case x.Kind() != y.Kind() && (!isNumber(x) || !isNumber(y)), x.Kind() == constant.Unknown:
		return constant.MakeUnknown()
	case op.Precedence() == token.EQL.Precedence():
		return constant.MakeBool(constant.Compare(x, op, y))
	case op == token.SHL, op == token.SHR:
		if count, exact := constant.Uint64Val(y); exact && count <= longestShift {
			return constant.Shift(x, op, uint(count))
		}
		return constant.MakeUnknown()
	case op == token.QUO && x.Kind() == constant.Int && y.Kind() == constant.Int:
		return constant.BinaryOp(x, token.QUO_ASSIGN, y) // which that package takes for whole division
	}
	return constant.BinaryOp(x, op, y)
}

// round gives a number the precision of a type, if that is a floating-point one.
func round(c constant.Value, typ godwarf.Type) constant.Value {
	if _, ok := underlying(typ).(*godwarf.FloatType); !ok || !isNumber(c) {
		return c
	} else if short, _ := constant.Float32Val(c); typ.Size() == 4 {
		return constant.MakeFloat64(float64(short))
	}
	long, _ := constant.Float64Val(c)
	return constant.MakeFloat64(long)
}

// wrap lets a whole number overflow as it would in a variable of a type.
func wrap(c constant.Value, typ godwarf.Type) constant.Value {
	_, signed := underlying(typ).(*godwarf.IntType)
	if _, unsigned := underlying(typ).(*godwarf.UintType); !signed && !unsigned || c.Kind() != constant.Int {
		return c
	}
	word, _ := constant.Uint64Val(constant.BinaryOp(c, token.AND, constant.MakeUint64(1<<64-1)))
	unused := 64 - 8*min(max(typ.Size(), 1), 8)
	if signed {
		return constant.MakeInt64(int64(word<<unused) >> unused)
	}
	return constant.MakeUint64(word << unused >> unused)
}

// compute runs an operation of package constant, which panics at operands that do not suit it.
func compute(tree ast.Expr, typ godwarf.Type, operation func() constant.Value) (r result, err error) {
	defer func() {
		if recover() != nil || r.constant.Kind() == constant.Unknown {
			r, err = result{}, fmt.Errorf("%s cannot be computed with those operands", types.ExprString(tree))
		}
	}()
	return result{value{typ: typ}, wrap(round(operation(), typ), typ)}, nil
}
