//go:build linux && amd64

// Package gdbserver offers a timeline by gdb's remote protocol, in all-stop mode and for one process.
//
// gdb reads the program and its libraries through the connection, from the recording. Breakpoints and
// watchpoints are searches, so there may be any number, and they work in both directions. Nothing can be
// written, and so no function can be called.
package gdbserver

import (
	"bufio"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/reprise-faas/reprise/replay/debug/internal/program"
	"github.com/reprise-faas/reprise/replay/internal/image"
)

const (
	ok     = "OK"
	failed = "E01"

	supported = "PacketSize=ffff;QStartNoAckMode+;qXfer:features:read+;qXfer:auxv:read+;qXfer:exec-file:read+;" +
		"qXfer:libraries-svr4:read+;ReverseStep+;ReverseContinue+;swbreak+;hwbreak+;vContSupported+"
)

type server struct {
	program.View
	library *image.Library
	out     io.Writer
	err     error // of writing
	acks    bool

	stop                 string // the last reply to a move
	inspected, continued uint32 // the threads that gdb has chosen, or 0
	breakpoints          map[uint64]int
	watchpoints          []watchpoint
	open                 []*image.File
}

// Serve answers one gdb until it leaves. That finds the process where it failed, or else at its start.
func Serve(in io.Reader, out io.Writer, v program.View, library *image.Library) error {
	s := &server{View: v, library: library, out: out, acks: true, breakpoints: map[uint64]int{}}
	var interrupted, gone atomic.Bool
	s.Interrupted = func() bool { return interrupted.Swap(false) || gone.Load() }
	packets, done := make(chan string), make(chan struct{})
	defer close(done)
	var readErr error
	go func() {
		defer close(packets)
		defer gone.Store(true)
		for reader := bufio.NewReader(in); ; {
			var packet string
			if packet, readErr = readPacket(reader, func() { interrupted.Store(true) }); readErr != nil {
				return
			}
			select {
			case packets <- packet:
			case <-done:
				return
			}
		}
	}()
	if err := s.goToFailure(); err != nil {
		return err
	}
	for packet := range packets {
		if s.acks {
			s.write([]byte{'+'})
		}
		if packet == "k" {
			return nil
		}
		s.write(frame(s.answer(packet)))
		if interrupted.Store(false); s.err != nil || packet == "D" || strings.HasPrefix(packet, "vKill") {
			return s.err
		}
	}
	if errors.Is(readErr, io.EOF) {
		return nil
	}
	return readErr
}

func (s *server) write(data []byte) {
	if s.err == nil {
		_, s.err = s.out.Write(data)
	}
}

// say shows text in gdb, during a move or a monitor command.
func (s *server) say(text string) { s.write(frame("O" + hex.EncodeToString([]byte(text+"\n")))) }

// answer returns "" for what is not supported.
func (s *server) answer(packet string) string {
	name, arguments := packet, ""
	if i := strings.IndexAny(packet, ":;,"); packet != "" && !strings.ContainsRune("qQvb", rune(packet[0])) {
		name, arguments = packet[:1], packet[1:]
	} else if i >= 0 {
		name, arguments = packet[:i], packet[i+1:]
	}
	switch name {
	case "qSupported":
		return supported
	case "QStartNoAckMode":
		s.acks = false
		return ok
	case "?":
		return s.stop
	case "D", "vKill", "qSymbol":
		return ok
	case "qAttached":
		return "0"
	case "qC":
		return fmt.Sprintf("QC%x", s.Cursor.Thread())
	case "qfThreadInfo":
		return "m" + strings.ReplaceAll(strings.Trim(fmt.Sprintf("%x", s.threads()), "[]"), " ", ",")
	case "qsThreadInfo":
		return "l"
	case "T":
		return verdict(slices.Contains(s.threads(), uint32(numbers(arguments)[0])))
	case "H":
		return s.choose(arguments)
	case "g":
		return s.registers()
	case "m":
		return s.memory(numbers(arguments))
	case "G", "P", "M", "X":
		return failed
	case "Z", "z":
		return s.setPoint(name == "Z", numbers(arguments))
	case "vCont?":
		return "vCont;c;C;s;S"
	case "vCont", "c", "C", "s", "S", "bc", "bs":
		return s.resume(name, arguments)
	case "qXfer":
		return s.transfer(arguments)
	case "vFile":
		return s.file(arguments)
	case "qRcmd":
		return s.monitor(arguments)
	}
	return ""
}

func verdict(good bool) string {
	if good {
		return ok
	}
	return failed
}

// threads includes the one that ran last, even if it has ended since.
func (s *server) threads() []uint32 {
	threads := s.Cursor.Guest().Threads()
	if !slices.Contains(threads, s.Cursor.Thread()) {
		threads = append(threads, s.Cursor.Thread())
	}
	return threads
}

func (s *server) choose(arguments string) string {
	if thread, isGeneral := strings.CutPrefix(arguments, "g"); isGeneral {
		s.inspected = uint32(numbers(thread)[0])
	} else {
		s.continued = uint32(numbers(strings.TrimPrefix(arguments, "c"))[0])
	}
	return ok
}

func (s *server) memory(n [3]uint64) string {
	data := make([]byte, min(n[1], maxPacket/2))
	if size, _ := s.Cursor.Memory().Read(data, n[0]); size > 0 {
		return hex.EncodeToString(data[:size])
	}
	return failed
}

func (s *server) monitor(arguments string) string {
	if command, _ := hex.DecodeString(arguments); string(command) != "when" {
		s.say("monitor when: say where the replay stands")
	} else if at := s.Cursor.At(); at == s.End() {
		s.say(fmt.Sprintf("after event %d:%d", s.Log, s.Number(at.Event-1)))
	} else {
		s.say(fmt.Sprintf("%d instructions on the way to event %d:%d", at.Steps, s.Log, s.Number(at.Event)))
	}
	return ok
}
