//go:build linux && amd64

package python

// A layout has the offsets in CPython's structures that differ between its minor versions. Patch
// releases keep them, for the sake of compiled extensions.
type layout struct {
	minor int

	threadSelf, threadNativeID uint64
	threadFrame                uint64 // or its _PyCFrame, which has the frame at cframeFrame
	cframeFrame                uint64

	frameCode, framePrevious, frameGlobals, frameLocals uint64

	codeFirstLine, codeFirstTraceable, codeInstructions uint64
	opJumpBackQuietly                                   byte // JUMP_BACKWARD_NO_INTERRUPT

	typeCachedKeys       uint64
	asciiSize, textsSize uint64 // of PyASCIIObject and PyCompactUnicodeObject
	threadException      uint64
}

var layouts = map[int]layout{
	11: {
		minor: 11, threadSelf: 152, threadNativeID: 160, threadFrame: 56, cframeFrame: 8, threadException: 96,
		frameCode: 32, framePrevious: 48, frameGlobals: 8, frameLocals: 24,
		codeFirstLine: 72, codeFirstTraceable: 168, codeInstructions: 184, opJumpBackQuietly: 134,
		typeCachedKeys: 872, asciiSize: 48, textsSize: 72,
	},
	12: {
		minor: 12, threadSelf: 136, threadNativeID: 144, threadFrame: 56, threadException: 96,
		framePrevious: 8, frameGlobals: 24, frameLocals: 40,
		codeFirstLine: 68, codeFirstTraceable: 176, codeInstructions: 192, opJumpBackQuietly: 134,
		typeCachedKeys: 880, asciiSize: 40, textsSize: 56,
	},
	13: {
		minor: 13, threadSelf: 152, threadNativeID: 160, threadFrame: 72, threadException: 112,
		framePrevious: 8, frameGlobals: 24, frameLocals: 40,
		codeFirstLine: 68, codeFirstTraceable: 184, codeInstructions: 200, opJumpBackQuietly: 78,
		typeCachedKeys: 880, asciiSize: 40, textsSize: 56,
	},
}

// The offsets that all of those versions share.
const (
	objectType, objectSize = 8, 16
	threadNext             = 8

	frameInstruction, frameOwner, frameVariables = 56, 70, 72 // the owner's is that of 3.12 and later
	ownedByCStack                                = 3

	codeNames, codeKinds, codeFile, codeQualifiedName, codeLineTable = 96, 104, 112, 128, 136
	kindCell, kindFree                                               = 0x40, 0x80

	typeName, typeDealloc, typeFlags, typeMembers, typeBase, typeDictOffset = 24, 48, 168, 240, 256, 288
	memberSize, memberType, memberOffset, memberIsObject                    = 40, 8, 16, 16

	textState, bytesData, byteArrayData, sequenceItems, cellContent, floatValue = 32, 32, 40, 24, 16, 16
	dictKeys, dictValues                                                        = 32, 40
	keysIndexBytes, keysKind, keysEntries, keysIndices                          = 9, 10, 24, 32
	setUsed, setMask, setTable                                                  = 24, 32, 40
	functionQualifiedName, exceptionArgs, exceptionTraceback                    = 40, 24, 40
	tracebackNext, tracebackFrame, tracebackOffset, frameObjectFrame            = 16, 24, 32, 24
)

// A type's flags.
const (
	flagInlineValues = 1 << 2
	flagManagedDict  = 1 << 4
	flagHeapType     = 1 << 9
	flagInt          = 1 << 24
	flagList         = 1 << 25
	flagTuple        = 1 << 26
	flagBytes        = 1 << 27
	flagText         = 1 << 28
	flagDict         = 1 << 29
	flagException    = 1 << 30
	flagType         = 1 << 31
)
