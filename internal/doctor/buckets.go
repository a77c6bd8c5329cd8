package doctor

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/reprise-faas/reprise/internal/objects"
	"github.com/reprise-faas/reprise/internal/printable"
)

const (
	bucketTimeout = 10 * time.Second
	day           = 24 * time.Hour

	enableVersioning = "Enable versioning on the bucket, and write its objects again."
	offerCredentials = "To ask with credentials that have s3:GetBucketVersioning and s3:GetLifecycleConfiguration, " +
		"set REPRISE_S3_ENDPOINT, REPRISE_S3_ACCESS_KEY and REPRISE_S3_SECRET_KEY."
)

func days(d time.Duration) string {
	if d == day {
		return "1 day"
	}
	return fmt.Sprintf("%.4g days", float64(d)/float64(day))
}

// NamedBucket checks a bucket that functions read from, named as objects.OpenBucket takes it. Calls
// are kept for at most keep.
func NamedBucket(ctx context.Context, location string, environ []string, keep time.Duration) (Check, error) {
	b, prefix, err := objects.OpenBucket(location, environ)
	if err != nil {
		return Check{}, err
	}
	return checkSource(ctx, b, overlapping(prefix), keep), nil
}

// overlapping tells whether a rule's prefix has keys in common with the given one.
func overlapping(prefix string) func(string) bool {
	return func(rule string) bool { return strings.HasPrefix(prefix, rule) || strings.HasPrefix(rule, prefix) }
}

// checkSource checks that the versions which are read from a bucket last as long as the calls.
func checkSource(ctx context.Context, b *objects.Bucket, matters func(prefix string) bool, keep time.Duration) (c Check) {
	defer func() { c.Name = "bucket " + b.String() }()
	ctx, cancel := context.WithTimeout(ctx, bucketTimeout)
	defer cancel()
	versioned, versioningErr := b.Versioned(ctx)
	if versioningErr == nil && !versioned {
		return warning("it keeps no versions, so what functions read from it is copied into the store", enableVersioning)
	}
	expiries, err := b.Expiries(ctx)
	// An object that expires only becomes a noncurrent version. One that is archived is as bad as deleted.
	if e, ok := soonest(expiries, func(e objects.Expiry) bool {
		return (e.Noncurrent || e.Archives) && matters(e.Prefix) && e.After < keep
	}); ok {
		return warning(fmt.Sprintf("%s, but calls are kept for %s", describe(e), days(keep)),
			"Lengthen the rule or shorten retention, or `reprise pin` the calls that must still replay.")
	}
	if err = cmp.Or(err, versioningErr); err != nil {
		return untested(err, offerCredentials)
	}
	return Check{Status: OK, Detail: "it keeps versions for as long as the calls that read them"}
}

// StoreBucket checks that the bucket of a store, at an s3:// location, leaves deleting to Reprise.
func StoreBucket(ctx context.Context, location string, environ []string) (c Check) {
	defer func() { c.Name = "the store's bucket" }()
	b, prefix, err := objects.OpenStoreBucket(location, environ)
	if err != nil {
		return untested(err, "Correct --store.")
	}
	ctx, cancel := context.WithTimeout(ctx, bucketTimeout)
	defer cancel()
	expiries, err := b.Expiries(ctx)
	if err != nil {
		return untested(err, "Check that it can be reached, and allow the store's credentials s3:GetLifecycleConfiguration.")
	}
	if prefix = strings.Trim(prefix, "/"); prefix != "" {
		prefix += "/"
	}
	// No age is safe: the calls of a long-lived server need its first files, and pinned ones stay for good.
	if e, ok := soonest(expiries, func(e objects.Expiry) bool { return !e.Noncurrent && overlapping(prefix)(e.Prefix) }); ok {
		return warning(describe(e)+"; recent calls and pinned ones may need older objects",
			"Exempt the store's prefix from the rule, and let `reprise gc` delete.")
	}
	return Check{Status: OK, Detail: "no lifecycle rule removes its objects"}
}

func soonest(expiries []objects.Expiry, matters func(objects.Expiry) bool) (objects.Expiry, bool) {
	slices.SortStableFunc(expiries, func(a, b objects.Expiry) int { return cmp.Compare(a.After, b.After) })
	if i := slices.IndexFunc(expiries, matters); i >= 0 {
		return expiries[i], true
	}
	return objects.Expiry{}, false
}

func describe(e objects.Expiry) string {
	verb, what := "expires", "objects"
	if e.Archives {
		verb = "archives"
	}
	if e.Noncurrent {
		what = "noncurrent versions"
	}
	return fmt.Sprintf("lifecycle rule \"%.100s\" %s %s after %s", printable.Text(e.Rule), verb, what, days(e.After))
}

func warning(detail, remedy string) Check {
	return Check{Status: Warning, Detail: detail, Remedy: remedy}
}
