package conduct

import "cmp"

// Sent returns the bytes that an episode has sent to its caller and to peers.
func (e *Episode) Sent() (bytes int64) {
	if e.Call != nil {
		bytes = e.Call.Response.Size + e.Call.Response.Unseen
	}
	for _, a := range e.Acts {
		if a.Kind == Peer {
			bytes += a.Out
		}
	}
	return bytes
}

// Received is the converse of Sent.
func (e *Episode) Received() (bytes int64) {
	if e.Call != nil {
		bytes = e.Call.Request.Size + e.Call.Request.Unseen
	}
	for _, a := range e.Acts {
		if a.Kind == Peer {
			bytes += a.In
		}
	}
	return bytes
}

var verbs = map[Kind]string{
	Run: "run", Load: "load", Read: "read", Secret: "read", Write: "write",
	Remove: "remove", Rename: "rename", Link: "link", Chmod: "change", Lookup: "resolve",
	Peer: "contact", Request: "request", ObjectRead: "read", ObjectWrite: "write",
	Listen: "open", Privilege: "call", Leak: "send",
}

// Describe puts an act into a sentence.
func (a *Act) Describe() string {
	object := a.Subject
	switch a.Kind {
	case Gap:
		return "its log has a gap, as " + a.Subject
	case Run, Peer, Privilege:
		if a.Detail != "" && a.Detail != a.Subject {
			object += " (" + a.Detail + ")"
		}
	case Secret:
		object = "the secret " + object
	case Rename:
		object = a.Detail + " to " + object
	case Link:
		object += " to " + a.Detail
	case Chmod:
		object = "the mode of " + object + " to " + a.Detail
	case Leak:
		object += " to " + a.Detail + ", in " + cmp.Or(map[string]string{"plain": "plain text"}[a.Resolved], a.Resolved)
		if a.InsideTLS {
			object += ", inside TLS"
		}
	}
	if verb := verbs[a.Kind]; a.Refused && verb != "" {
		return "it tries to " + verb + " " + object
	} else if verb != "" {
		return "it " + verb + "s " + object
	}
	return object
}
