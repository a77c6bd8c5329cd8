package wire

import (
	"bytes"
	"strconv"
	"strings"
)

// ReadCommand returns the words of the Redis command that b begins with, and its size, which is 0 if it is not whole.
func ReadCommand(b []byte) (x *Exchange, size int, err error) {
	var words [][]byte
	if size, err = readValue(b, func(word []byte) { words = append(words, append([]byte{}, word...)) }); size == 0 {
		return nil, 0, err
	} else if b[0] != '*' || len(words) == 0 {
		return nil, 0, errMalformed
	}
	return &Exchange{Protocol: Redis, Statement: strings.ToUpper(string(words[0])), Arguments: words[1:]}, size, nil
}

// readValue returns the size of a value of RESP 2 or 3, or 0 if it is not whole. Word gets its bulk strings.
func readValue(b []byte, word func([]byte)) (size int, err error) {
	for owed := 1; owed > 0; owed-- {
		line, _, ok := bytes.Cut(b[size:], []byte("\r\n"))
		if !ok {
			return 0, nil
		} else if len(line) == 0 {
			return 0, errMalformed
		}
		if size += len(line) + 2; strings.IndexByte("+-:_,#(", line[0]) >= 0 {
			continue
		}
		n, err := strconv.Atoi(string(line[1:]))
		if err != nil || n < -1 || n > MaxMessage {
			return 0, errMalformed
		}
		switch kind := line[0]; {
		case n < 0:
		case kind == '*' || kind == '~' || kind == '>':
			owed += n
		case kind == '%':
			owed += 2 * n
		case kind == '|': // attributes come before the value that they are of
			owed += 2*n + 1
		case kind != '$' && kind != '!' && kind != '=':
			return 0, errMalformed
		case size+n+2 > len(b):
			return 0, nil
		default:
			word(b[size:][:n])
			size += n + 2
		}
	}
	return size, nil
}

func redisResult(reply []byte) string {
	line, _, _ := strings.Cut(string(reply[:min(len(reply), 200)]), "\r\n")
	switch {
	case line == "_" || line == "$-1" || line == "*-1":
		return "nil"
	case strings.HasPrefix(line, "$"):
		return line[1:] + " bytes"
	case strings.IndexByte("*%~", reply[0]) >= 0:
		return line[1:] + " items"
	}
	return strings.TrimLeft(line, "+-:,")
}

type redis struct {
	*Conversation
	commands, replies []byte
}

func (r *redis) sent(at Stamp, b []byte) {
	for r.commands = append(r.commands, b...); len(r.commands) > 0; {
		x, size, err := ReadCommand(r.commands)
		if err != nil {
			r.dialect, r.pending = &other{r.Conversation}, nil
			r.dialect.sent(at, r.commands)
		}
		if size == 0 {
			return
		}
		r.ask(at, x)
		r.commands = r.commands[size:]
	}
}

func (r *redis) received(at Stamp, b []byte) {
	for r.replies = append(r.replies, b...); len(r.replies) > 0; {
		size, err := readValue(r.replies, func([]byte) {})
		if err != nil {
			r.dialect, r.pending = &other{r.Conversation}, nil
		}
		if size == 0 {
			return
		}
		// What is pushed answers nothing, unless it confirms a subscription.
		if x := r.oldest(); x != nil && (r.replies[0] != '>' || strings.HasSuffix(x.Statement, "SUBSCRIBE")) {
			x.Reply = bytes.Clone(r.replies[:size])
			x.end(at, Answered)
		}
		r.replies = r.replies[size:]
	}
}
