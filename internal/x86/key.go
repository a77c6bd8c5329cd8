package x86

// The fields by which the trees branch. In [nodes], a node is one of these,
// followed by a link for each value of the field.
const (
	byEncoding = iota
	byMap
	byOpcode
	bySuffix // the immediate, which is the real opcode in 3DNow!
	byOperandSize
	byRepeat // none, Rep or RepNE
	byLock
	byAddressSize
	byW
	byB
	byMemory
	byReg
	byRM
	byLength
	byBroadcast
	byMasking // none, merging, zeroing without a mask, or zeroing
	fieldCount
)

// A link is the position of a node, or else one of these.
const (
	unknown = 0xffff
	leaf    = 0x8000 // added to the index of a form or an operation
)

// A key holds the value of each field for one instruction.
type key [fieldCount]uint8

func (i *Inst) key() key {
	return key{
		byEncoding:    uint8(i.Encoding),
		byMap:         uint8(i.Map),
		byOpcode:      i.Opcode,
		bySuffix:      uint8(i.Imm),
		byOperandSize: bit(i.Prefixes&OperandSize != 0),
		byRepeat:      bit(i.Prefixes&Rep != 0) | bit(i.Prefixes&RepNE != 0)<<1,
		byLock:        bit(i.Prefixes&Lock != 0),
		byAddressSize: bit(i.Prefixes&AddressSize != 0),
		byW:           bit(i.REX&REXW != 0),
		byB:           bit(i.REX&REXB != 0),
		byMemory:      bit(i.HasMemoryOperand()),
		byReg:         i.Group(),
		byRM:          i.ModRM & 7,
		byLength:      i.Vector.Length,
		byBroadcast:   bit(i.Vector.Broadcast),
		byMasking:     bit(i.Vector.Mask != 0) | bit(i.Vector.Zeroing)<<1,
	}
}

// find follows a tree from its root to a leaf.
func (k *key) find(link uint16) (index uint16, known bool) {
	for link < leaf {
		link = nodes[link+1+uint16(k[nodes[link]])]
	}
	return link - leaf, link != unknown
}

func bit(set bool) uint8 {
	if set {
		return 1
	}
	return 0
}
