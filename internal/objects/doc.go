// Package objects lets a recording refer to the versions of S3 objects that a function has read, in
// place of copying them.
//
// While recording, an Examiner is shown the heads of each outbound exchange. If the response is part of
// a version that can be had again, it returns a reference: the name of an Object source. While
// replaying, a Resolver fetches the bytes that such a name stands for.
//
// Both heads are in the guest's power. So a reference is made only after a proof, a request of our own
// for that version, and both the proof and the replay go where the guest went, with the guest's
// credentials, though from the network of whoever makes the request. Where they go and how they sign is
// an access, which is stored once, sealed like the rest of the recording, and which each reference names.
package objects
