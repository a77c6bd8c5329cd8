package wire

import (
	"bytes"
	"encoding/binary"
	"math"
	"net/http"
	"strconv"

	"golang.org/x/net/http2/hpack"
)

// Unknown stands for a part of an HTTP/2 request that was compressed against what came before the first bytes seen.
const Unknown = "\x00"

const (
	preface         = "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"
	frameHeaderSize = 9

	frameData, frameHeaders, frameReset, frameContinuation = 0, 1, 3, 9
	endStream, endHeaders, padded, prioritised             = 0x1, 0x4, 0x8, 0x20
)

// IsHTTP2 reports whether a client's first bytes begin that protocol.
func IsHTTP2(b []byte) bool { return bytes.HasPrefix(b, []byte(preface[:14])) }

// areFrames reports whether bytes are whole frames, the first of which a client may begin a request with.
func areFrames(b []byte) bool {
	if len(b) < frameHeaderSize || b[3] != frameHeaders && b[3] != 6 && b[3] != 8 { // or a ping, or a window's update
		return false
	}
	for len(b) >= frameHeaderSize && b[3] <= frameContinuation && frameSize(b) <= len(b) {
		b = b[frameSize(b):]
	}
	return len(b) == 0 || len(b) >= frameHeaderSize && b[3] == frameData
}

func frameSize(b []byte) int { return frameHeaderSize + int(binary.BigEndian.Uint32(b)>>8) }

type http2 struct {
	*Conversation
	client, server side
	streams        map[uint32]*Exchange
}

type side struct {
	buffer  []byte
	decoder *hpack.Decoder
	block   []byte // of headers, so far
	ends    bool   // its stream, with that
	failed  bool
}

func newHTTP2(c *Conversation) *http2 {
	h := &http2{Conversation: c, streams: map[uint32]*Exchange{}}
	for _, s := range []*side{&h.client, &h.server} {
		// Entries count from the newest, so a table that is too large reads the same. One that was not seen
		// to be built starts with placeholders.
		s.decoder = hpack.NewDecoder(1<<20, nil)
		s.decoder.SetAllowedMaxDynamicTableSize(math.MaxInt32)
		s.decoder.SetMaxStringLength(maxHead)
		if !c.Whole {
			_, _ = s.decoder.DecodeFull(bytes.Repeat([]byte("\x40\x01"+Unknown+"\x01"+Unknown), 2048))
		}
	}
	return h
}

func (h *http2) sent(at Stamp, b []byte) {
	h.client.buffer = append(h.client.buffer, b...)
	if !bytes.HasPrefix([]byte(preface), h.client.buffer) || len(h.client.buffer) == len(preface) {
		h.client.buffer = bytes.TrimPrefix(h.client.buffer, []byte(preface))
		h.read(&h.client, at)
	}
}

func (h *http2) received(at Stamp, b []byte) {
	h.server.buffer = append(h.server.buffer, b...)
	h.read(&h.server, at)
}

func (h *http2) read(s *side, at Stamp) {
	for !s.failed && len(s.buffer) >= frameHeaderSize && frameSize(s.buffer) <= len(s.buffer) {
		frame := s.buffer[:frameSize(s.buffer)]
		kind, flags, stream, payload := frame[3], frame[4], binary.BigEndian.Uint32(frame[5:])&math.MaxInt32, frame[frameHeaderSize:]
		s.buffer = s.buffer[len(frame):]
		if kind <= frameHeaders && flags&padded != 0 && len(payload) > 0 {
			payload = payload[1:max(len(payload)-int(payload[0]), 1)]
		}
		x, ends := h.streams[stream], false
		switch kind {
		case frameHeaders:
			if flags&prioritised != 0 {
				payload = payload[min(5, len(payload)):]
			}
			s.block, s.ends = nil, flags&endStream != 0
			fallthrough
		case frameContinuation:
			if s.block = append(s.block, payload...); flags&endHeaders != 0 {
				h.headers(s, stream, at)
				ends = s.ends
			}
			s.failed = s.failed || len(s.block) > maxHead
		case frameData:
			if ends = flags&endStream != 0; x != nil && s == &h.client {
				x.Request.Body = appendBounded(x.Request.Body, payload)
			} else if x != nil && x.Response != nil {
				x.Response.Body = appendBounded(x.Response.Body, payload)
			}
		case frameReset:
			if delete(h.streams, stream); x != nil && s == &h.server {
				x.end(at, HungUp)
			}
		}
		if x != nil && ends && s == &h.client {
			x.Request.Unchunk()
		} else if x != nil && ends && x.Response != nil {
			x.end(at, Answered)
			x.guessAtResponse()
			delete(h.streams, stream)
		}
	}
	if s.failed {
		s.buffer = nil
	}
}

func (h *http2) headers(s *side, stream uint32, at Stamp) {
	fields, err := s.decoder.DecodeFull(s.block)
	if s.failed = err != nil; s.failed {
		return
	}
	header, lacks := http.Header{}, ""
	pseudo := map[string]string{":method": Unknown, ":authority": Unknown, ":path": Unknown, ":status": "200"}
	for _, f := range fields {
		if f.Name == Unknown {
			lacks = "some of its headers, which were compressed against those of earlier requests"
		} else if f.IsPseudo() {
			pseudo[f.Name] = f.Value
		} else {
			header.Add(f.Name, f.Value)
		}
	}
	x := h.streams[stream]
	status, _ := strconv.Atoi(pseudo[":status"])
	switch {
	case x == nil && s == &h.client:
		q := &Request{Method: pseudo[":method"], Host: pseudo[":authority"], Target: pseudo[":path"], Header: header, HTTP2: true}
		h.streams[stream] = h.ask(at, &Exchange{Protocol: HTTP, Request: q, Lacks: lacks})
		return
	case x == nil || s == &h.client || status < http.StatusOK || status > 999:
		return
	case x.Response == nil:
		x.Response = &Response{Status: status, Header: header}
	default:
		x.Response.Trailer = header
	}
	if lacks != "" {
		x.Lacks = lacks
	}
}

// guessAtResponse restores the one header without which a body cannot be read.
func (x *Exchange) guessAtResponse() {
	if x.Lacks != "" && bytes.HasPrefix(x.Response.Body, []byte("\x1f\x8b")) && x.Response.Header.Get("Content-Encoding") == "" {
		x.Response.Header.Set("Content-Encoding", "gzip")
	}
}
