package calls

import "time"

// A Language is that of a Function.
type Language string

// The languages.
const (
	Native     Language = "native"
	Go         Language = "go"
	Python     Language = "python"
	JavaScript Language = "javascript"
	Wait       Language = "wait" // it is no code, but stands for time in which none ran
)

// IsScript reports whether its frames nest apart from the native ones.
func (l Language) IsScript() bool { return l == Python || l == JavaScript }

// A Function has names from the guest, which may hold anything.
type Function struct {
	Name     string   `json:"name"`
	Language Language `json:"language"`
	File     string   `json:"file,omitempty"` // of its source, or else its module
	Line     int      `json:"line,omitempty"`
	Own      bool     `json:"own,omitempty"` // it is the user's code
}

// A Node is a function, as reached by one chain of calls. Its figures leave out what it calls.
type Node struct {
	Parent, Function    int32
	Calls, Instructions uint64
	Time                time.Duration
	First               uint64 // the moment of the first of its calls

	unsettled uint64 // instructions that have not been given their time
}

// The limits of a Tree. What lies beyond is counted as its caller's.
const (
	MaxNodes = 1 << 19
	MaxDepth = 500
)

// A Tree holds chains of calls. Node 0 is the root, and function 0 is its own. A parent precedes its children.
type Tree struct {
	Functions []Function
	Nodes     []Node
	Pruned    bool // it has reached a limit

	depths   []uint16
	children map[uint64]int32
	recent   []child // in front of children
	numbers  map[Function]int32
}

type child struct {
	key  uint64
	node int32
}

const recentBits = 14

// NewTree returns one that has only its root.
func NewTree() *Tree {
	return &Tree{
		Functions: []Function{{Name: "all"}}, Nodes: []Node{{}}, depths: []uint16{0},
		children: map[uint64]int32{}, recent: make([]child, 1<<recentBits), numbers: map[Function]int32{},
	}
}

// Intern returns a function's number.
func (t *Tree) Intern(f Function) int32 {
	number, known := t.numbers[f]
	if !known {
		number = int32(len(t.Functions))
		t.Functions, t.numbers[f] = append(t.Functions, f), number
	}
	return number
}

// Child returns the node of a function that is called from another.
func (t *Tree) Child(parent, function int32) int32 {
	key := uint64(parent)<<32 | uint64(function)
	slot := &t.recent[key*0x9e3779b97f4a7c15>>(64-recentBits)]
	if slot.key != key {
		*slot = child{key, t.find(key, parent, function)}
	}
	return slot.node
}

func (t *Tree) find(key uint64, parent, function int32) int32 {
	if node, known := t.children[key]; known {
		return node
	}
	// Waits are few, and would be missed most.
	if (len(t.Nodes) >= MaxNodes || t.depths[parent] >= MaxDepth) && t.Functions[function].Language != Wait {
		t.Pruned = true
		return parent
	}
	node := int32(len(t.Nodes))
	t.Nodes, t.depths = append(t.Nodes, Node{Parent: parent, Function: function}), append(t.depths, t.depths[parent]+1)
	t.children[key] = node
	return node
}

// At returns a node's function.
func (t *Tree) At(node int32) *Function { return &t.Functions[t.Nodes[node].Function] }

// Add merges another tree into t, with its figures scaled.
func (t *Tree) Add(other *Tree, scale float64) {
	own := make([]int32, len(other.Nodes))
	for i, n := range other.Nodes {
		if i > 0 {
			own[i] = t.Child(own[n.Parent], t.Intern(other.Functions[n.Function]))
		}
		sum := &t.Nodes[own[i]]
		sum.Calls += uint64(float64(n.Calls)*scale + 0.5)
		sum.Instructions += uint64(float64(n.Instructions)*scale + 0.5)
		sum.Time += time.Duration(float64(n.Time)*scale + 0.5)
	}
	t.Pruned = t.Pruned || other.Pruned
}
