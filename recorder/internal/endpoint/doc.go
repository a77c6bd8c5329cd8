// Package endpoint stands in for an S3 store that speaks TLS, so that a function's transfers can be
// seen, and its reads recorded as references.
//
// The function talks plain HTTP to a loopback port. A signature of version 4 covers the host, so the
// endpoint checks it, and signs again for the store: with the same secret, time and headers. It lends no
// credentials, since only a request that was signed with a secret is signed with it again. Anonymous
// requests and those of version 2 go on as they are.
//
// The function depends on the endpoint, so that runs in a process of its own, which outlives a killed
// supervisor, and ends after the function.
package endpoint
