//go:build linux && amd64

package calls

import (
	"slices"
	"time"
)

// advance gives the instructions up to a count to the function that has been running.
func (t *Tracer) advance(now uint64) {
	if now <= t.now {
		return
	}
	n := &t.Nodes[t.lane.Node]
	if n.unsettled == 0 {
		t.unsettled = append(t.unsettled, t.lane.Node)
	}
	n.unsettled += now - t.now
	t.now = now
}

// Settle shares out the time that the instructions since the last call took. It returns the node that ran most of them.
func (t *Tracer) Settle(took time.Duration) (busiest int32) {
	t.advance(t.sweep.Now(0))
	busiest, most, each := t.lane.Node, uint64(0), float64(took)/float64(max(t.now-t.settled, 1))
	for _, node := range t.unsettled {
		n := &t.Nodes[node]
		if n.unsettled > most {
			busiest, most = node, n.unsettled
		}
		n.Instructions, n.Time = n.Instructions+n.unsettled, n.Time+time.Duration(each*float64(n.unsettled)+0.5)
		n.unsettled = 0
	}
	t.unsettled, t.settled = t.unsettled[:0], t.now
	return busiest
}

// Idle notes time in which no instruction ran. It makes the calls that are under way worth keeping as spans.
func (t *Tracer) Idle(d time.Duration) { t.idle += instructionsPerNanosecond * uint64(max(d, 0)) }

const instructionsPerNanosecond = 4

func (t *Tracer) push(stack *[]frame, f frame, parent int32) {
	if len(*stack) == maxFrames {
		return
	}
	f.node, f.began, f.idle = t.Child(parent, f.function), t.now, t.idle
	t.lane.Node = f.node
	if n := &t.Nodes[f.node]; !t.assuming {
		if n.Calls++; n.Calls == 1 {
			n.First = t.now
		}
	}
	if t.Crossed != nil {
		t.Crossed(Crossing{t.now, t.lane, f.function, len(*stack), false, t.assuming})
	}
	*stack = append(*stack, f)
}

func (t *Tracer) pop(stack *[]frame) {
	last := len(*stack) - 1
	f := &(*stack)[last]
	if weight := t.now - f.began + t.idle - f.idle; weight >= t.leastWeight {
		t.keep(Span{f.began, t.now, int32(t.lane.Number), f.function, weight})
	}
	if t.Crossed != nil {
		t.Crossed(Crossing{t.now, t.lane, f.function, last, true, t.assuming})
	}
	*stack = (*stack)[:last]
}

// keep drops the shortest spans when there are too many. A caller is never shorter than what it calls.
func (t *Tracer) keep(s Span) {
	for t.Spans = append(t.Spans, s); len(t.Spans) > t.maxSpans; {
		t.leastWeight += t.leastWeight/2 + 16
		t.Spans = slices.DeleteFunc(t.Spans, func(s Span) bool { return s.weight < t.leastWeight })
	}
}

// Shortest returns the number of instructions below which spans were dropped.
func (t *Tracer) Shortest() uint64 { return t.leastWeight }

func (t *Tracer) enter(sp uint64, function int32) {
	l := t.lane
	place := l.place(sp)
	if n := len(l.natives); n > 0 && l.natives[n-1].place == place && l.natives[n-1].function == function {
		return // a loop, or Go's prologue after its stack has grown
	}
	t.leave(place)
	t.push(&l.natives, frame{place: place, function: function, others: int32(len(l.scripts))}, l.Node)
}

// leave ends the native frames that lie at a place or deeper.
func (t *Tracer) leave(place int64) {
	l := t.lane
	n := len(l.natives)
	for n > 0 && l.natives[n-1].isOverAt(place) {
		n--
	}
	t.truncate(n)
}

// isOverAt allows for a handler's return, which leads to the code that ends it.
func (f *frame) isOverAt(place int64) bool {
	return f.place <= place && (!f.isHandler || place > f.place+8)
}

// handler returns the index of the frame that stands for the innermost signal, or -1.
func (l *Lane) handler() int {
	for i := len(l.natives) - 1; i >= 0; i-- {
		if l.natives[i].isHandler {
			return i
		}
	}
	return -1
}

// truncate leaves some native frames, and the script frames that run in those.
func (t *Tracer) truncate(natives int) {
	l := t.lane
	if natives >= len(l.natives) {
		return
	}
	for len(l.natives) > natives {
		for s := len(l.scripts); s > 0 && int(l.scripts[s-1].others) >= len(l.natives); s-- {
			t.pop(&l.scripts)
		}
		t.pop(&l.natives)
	}
	if l.handlerStackSize != 0 && l.handler() < 0 {
		l.handlerStackSize = 0
	}
	l.locate()
}

func (t *Tracer) enterScript(place int64, function int32) {
	l, parent := t.lane, int32(0)
	if s := len(l.scripts); s > 0 {
		parent = l.scripts[s-1].node
	}
	t.push(&l.scripts, frame{place: place, function: function, others: int32(len(l.natives))}, parent)
}

func (t *Tracer) truncateScripts(scripts int) {
	if l := t.lane; scripts < len(l.scripts) {
		for len(l.scripts) > scripts {
			t.pop(&l.scripts)
		}
		l.locate()
	}
}

// abandon ends the frames of a lane that will not return from them.
func (t *Tracer) abandon() {
	t.assuming = true
	t.truncate(0)
	t.truncateScripts(0)
	t.assuming = false
}
