package s3test

import (
	"context"
	"fmt"
	"net/url"
	"strings"
	"testing"

	"github.com/minio/minio-go/v7"
)

// MakeBucket creates a bucket.
func (s *Server) MakeBucket(name string, versioned bool) error {
	err := s.Client.MakeBucket(context.Background(), name, minio.MakeBucketOptions{})
	if err == nil && versioned {
		err = s.Client.EnableVersioning(context.Background(), name)
	}
	return err
}

// AllowReader lets Reader list a bucket and get its current objects, but not get them by version.
func (s *Server) AllowReader(bucket string) error {
	return s.Client.SetBucketPolicy(context.Background(), bucket, fmt.Sprintf(`{"Version": "2012-10-17", "Statement": [
		{"Effect": "Allow", "Principal": {"AWS": [%[1]q]}, "Action": "s3:GetObject", "Resource": "arn:aws:s3:::%[2]s/*"},
		{"Effect": "Allow", "Principal": {"AWS": [%[1]q]}, "Action": ["s3:ListBucket", "s3:GetBucketLocation"], "Resource": "arn:aws:s3:::%[2]s"}
	]}`, s.Reader.AccessKey, bucket))
}

// Location returns the value of --store for a store in a bucket.
func (s *Server) Location(bucket, prefix string) string {
	return "s3://" + bucket + "/" + prefix + "?" + url.Values{"endpoint": {s.Endpoint}, "region": {Region}}.Encode()
}

// StoreEnv returns the variables that let a store use the server.
func (s *Server) StoreEnv() []string {
	env := []string{"REPRISE_STORE_ACCESS_KEY=" + s.AccessKey, "REPRISE_STORE_SECRET_KEY=" + s.SecretKey}
	if s.CAFile != "" {
		env = append(env, "SSL_CERT_FILE="+s.CAFile)
	}
	return env
}

// SDKEnv returns the variables that point a stock SDK at the server, and nowhere else, as the given user.
func (s *Server) SDKEnv(u User) []string {
	env := []string{
		"AWS_ENDPOINT_URL=" + s.Endpoint, "AWS_REGION=" + Region, "AWS_DEFAULT_REGION=" + Region,
		"AWS_ACCESS_KEY_ID=" + u.AccessKey, "AWS_SECRET_ACCESS_KEY=" + u.SecretKey, "AWS_EC2_METADATA_DISABLED=true",
	}
	if s.CAFile != "" {
		env = append(env, "AWS_CA_BUNDLE="+s.CAFile, "NODE_EXTRA_CA_CERTS="+s.CAFile, "SSL_CERT_FILE="+s.CAFile)
	}
	return env
}

// New starts a server for the length of a test.
func New(t testing.TB, options Options) *Server {
	t.Helper()
	s, err := Start(t.TempDir(), options)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(s.Stop)
	return s
}

// Store creates a bucket, sets StoreEnv for the length of a test, and returns a location in the bucket.
func (s *Server) Store(t testing.TB, bucket string, versioned bool) string {
	t.Helper()
	if err := s.MakeBucket(bucket, versioned); err != nil {
		t.Fatal(err)
	}
	for _, variable := range s.StoreEnv() {
		name, value, _ := strings.Cut(variable, "=")
		t.Setenv(name, value)
	}
	return s.Location(bucket, "store")
}
