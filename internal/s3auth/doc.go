// Package s3auth reads, checks and makes the signatures of S3 requests, and finds out with which of a
// function's own secrets it has signed one.
//
// A signature names its access key and can be recomputed from the request. So a secret is recognised
// by trying it, wherever the function keeps it and whatever it is called there.
package s3auth

// Credentials sign requests. The zero value stands for none.
type Credentials struct {
	AccessKey    string `json:"accessKey,omitempty"`
	SecretKey    string `json:"secretKey,omitempty"`
	SessionToken string `json:"sessionToken,omitempty"`
}
