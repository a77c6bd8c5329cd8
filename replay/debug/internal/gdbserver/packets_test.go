//go:build linux && amd64

package gdbserver

import (
	"bufio"
	"bytes"
	"strings"
	"testing"
)

func TestPackets(t *testing.T) {
	if got := string(frame("a#b")); got != "$a}\x03b#43" {
		t.Errorf("the frame is %q", got)
	}
	interrupts := 0
	in := bufio.NewReader(strings.NewReader("+\x03$lost$m10,8#00+$" + strings.Repeat("x", maxPacket+1)))
	if packet, err := readPacket(in, func() { interrupts++ }); packet != "m10,8" || err != nil || interrupts != 1 {
		t.Errorf("got %q, %v, and %d interrupts", packet, err, interrupts)
	}
	if _, err := readPacket(in, nil); err == nil || !strings.Contains(err.Error(), "limit") {
		t.Errorf("a packet without end gives %v", err)
	}
}

func FuzzPackets(f *testing.F) {
	f.Add("features:read:target.xml:2,3")
	f.Add("$}#*\x03,ffffffffffffffff,ffffffffffffffff")
	f.Fuzz(func(t *testing.T, text string) {
		if answer := part("whole", text); !strings.Contains("whole", answer[1:]) {
			t.Errorf("%q gives %q", text, answer)
		}
		framed := frame(text[:min(len(text), maxPacket/2)])
		packet, err := readPacket(bufio.NewReader(bytes.NewReader(framed)), func() { t.Error("an interrupt within a packet") })
		if err != nil || packet != string(framed[1:len(framed)-3]) {
			t.Errorf("%q is read as %q, %v", framed, packet, err)
		}
	})
}
