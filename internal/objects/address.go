package objects

import (
	"net/netip"
	"net/url"
	"regexp"
	"slices"
	"strings"
)

// An address is a request's host and path, read as a bucket and a key.
//
// The bucket may be the front of either, and a request does not say which. Both readings lead back to
// the same host and path, so a wrong guess only mislabels the object.
type address struct {
	bucket, key string
	virtual     bool // the bucket is in the host
	guessed     bool
}

// hosts are those that a function's variables name, in lower case and without a default port.
type hosts map[string]bool

func hostsIn(environ []string) hosts {
	named := hosts{}
	for _, variable := range environ {
		name, value, _ := strings.Cut(variable, "=")
		if strings.HasPrefix(name, "REPRISE_") {
			continue
		}
		if u, err := url.Parse(value); err == nil && u.Host != "" {
			named[plainHost(u.Host)] = true
		} else if validHost(value) && strings.ContainsAny(value, ".:") {
			named[plainHost(value)] = true
		}
	}
	return named
}

func plainHost(host string) string {
	return strings.TrimSuffix(strings.TrimSuffix(strings.ToLower(host), ":80"), ":443")
}

// under returns the front of a host whose rest is a named one.
func (h hosts) under(host string) (front string, ok bool) {
	for i, c := range host {
		if c == '.' && i > 0 && h[host[i+1:]] {
			return host[:i], true
		}
	}
	return "", false
}

// include reports whether a host is one of h, a bucket of one, or Amazon's S3.
func (h hosts) include(host string) bool {
	host = plainHost(host)
	_, under := h.under(host)
	return h[host] || under || amazonS3.MatchString(host)
}

// Other names under amazonaws.com, such as those of load balancers, are chosen by whoever owns them.
var amazonS3 = regexp.MustCompile(`(^|\.)s3(-[a-z0-9-]+)?(\.dualstack)?(\.[a-z]{2}(-[a-z]+)+-\d+)?\.amazonaws\.com(\.cn)?$`)

func isAmazon(host string) bool {
	return strings.HasSuffix(host, ".amazonaws.com") || strings.HasSuffix(host, ".amazonaws.com.cn")
}

// serviceLabel returns the index of the last label that is like "s3" or "s3-eu-west-1", or -1.
func serviceLabel(labels []string) int {
	for i, label := range slices.Backward(labels) {
		if label == "s3" || strings.HasPrefix(label, "s3-") {
			return i
		}
	}
	return -1
}

// split reads a host and an unescaped path, which begins with a slash.
func (h hosts) split(host, path string) address {
	host, path = plainHost(host), path[1:]
	inHost := func(bucket string, guessed bool) address { return address{bucket, path, true, guessed} }
	var inPath address
	inPath.bucket, inPath.key, _ = strings.Cut(path, "/")

	name := (&url.URL{Host: host}).Hostname()
	labels := strings.Split(name, ".")
	if _, err := netip.ParseAddr(name); err == nil || len(labels) == 1 {
		return inPath
	}
	if bucket, ok := h.under(host); ok && !h[host] {
		return inHost(bucket, false)
	}
	switch service := serviceLabel(labels); {
	case service > 0:
		return inHost(strings.Join(labels[:service], "."), !isAmazon(name))
	case service == 0 && isAmazon(name):
		return inPath
	case !strings.Contains(path, "/"): // if it is an object at all
		return inHost(labels[0], true)
	}
	inPath.guessed = true
	return inPath
}

// prefix returns the top-level folder of the key, or after a guess as much as covers it either way.
func (a address) prefix() string {
	depth := 1
	if a.guessed && a.virtual {
		depth = 2
	}
	folders := strings.SplitAfterN(a.key, "/", depth+1)
	return strings.Join(folders[:len(folders)-1], "")
}

func lookup(environ []string, name string) string {
	for _, variable := range slices.Backward(environ) {
		if value, ok := strings.CutPrefix(variable, name+"="); ok {
			return value
		}
	}
	return ""
}
