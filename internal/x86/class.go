package x86

import "fmt"

// Class is the kind of work that an instruction does.
type Class uint8

// The classes. Those for floats hold scalar and packed instructions alike.
const (
	ClassMove       Class = iota // also conditional, extending, vector and mask moves
	ClassArithmetic              // integer sums and comparisons, and lea
	ClassLogic                   // also shifts, bit counts, setcc, and work on flags and masks
	ClassMultiply                // of integers
	ClassDivide                  // of integers
	ClassBranch                  // conditional or not
	ClassCall
	ClassReturn
	ClassStack         // push, pop, enter and leave
	ClassString        // repeated or not
	ClassAtomic        // locked instructions, and fences
	ClassFloatAdd      // also comparisons, rounding, and work on exponents
	ClassFloatMultiply // also fused with an addition
	ClassFloatDivide   // also roots and reciprocals
	ClassVectorInteger // also bitwise logic on floats
	ClassShuffle       // also blends, broadcasts and conversions
	ClassCrypto        // also carry-less multiplication and crc32
	ClassX87
	ClassSystem // whatever concerns the kernel or the processor's own state
	ClassNop    // also hints, such as prefetches

	// NumClasses is the length of an array with an element for each class.
	NumClasses = int(iota)
)

var classNames = [NumClasses]string{
	ClassMove:          "move",
	ClassArithmetic:    "integer arithmetic",
	ClassLogic:         "logic/shift",
	ClassMultiply:      "multiply",
	ClassDivide:        "divide",
	ClassBranch:        "branch",
	ClassCall:          "call",
	ClassReturn:        "return",
	ClassStack:         "stack",
	ClassString:        "string",
	ClassAtomic:        "atomic",
	ClassFloatAdd:      "float add",
	ClassFloatMultiply: "float multiply/FMA",
	ClassFloatDivide:   "float divide/sqrt",
	ClassVectorInteger: "vector integer",
	ClassShuffle:       "shuffle/convert",
	ClassCrypto:        "crypto",
	ClassX87:           "x87",
	ClassSystem:        "system",
	ClassNop:           "nop",
}

func (c Class) String() string {
	if int(c) >= NumClasses {
		return fmt.Sprintf("class %d", c)
	}
	return classNames[c]
}
