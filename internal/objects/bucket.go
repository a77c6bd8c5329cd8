package objects

import (
	"cmp"
	"context"
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/reprise-faas/reprise/internal/printable"
	"github.com/reprise-faas/reprise/internal/s3auth"
)

const (
	maxSettings = 1 << 20
	day         = 24 * time.Hour
)

// A Bucket can be asked for the settings that decide how long a reference holds.
type Bucket struct {
	name  string
	store *client
}

// Bucket returns the bucket of an Object source. It is asked as a replay would ask it.
func (r *Resolver) Bucket(name string) (*Bucket, error) {
	ref, store, err := r.open(name)
	if err != nil {
		return nil, err
	}
	return &Bucket{ref.bucket, store.client}, nil
}

// OpenBucket returns a bucket that a user has named, as NAME or s3://NAME/PREFIX?endpoint=URL&region=R.
// It uses the credentials that the user offers for its store, or else the usual ones.
func OpenBucket(location string, environ []string) (b *Bucket, prefix string, err error) {
	u, err := url.Parse("s3://" + strings.TrimPrefix(location, "s3://"))
	if err != nil || u.Host == "" || u.User != nil {
		return nil, "", errors.New("a bucket is named as NAME, or as s3://NAME/PREFIX?endpoint=URL&region=REGION")
	}
	o, err := offerIn(environ)
	if err != nil {
		return nil, "", err
	}
	wallet := s3auth.NewWallet(environ)
	a := access{Region: cmp.Or(u.Query().Get("region"), wallet.Region())}
	endpoint, err := ParseEndpoint(cmp.Or(u.Query().Get("endpoint"),
		lookup(environ, "AWS_ENDPOINT_URL_S3"), lookup(environ, "AWS_ENDPOINT_URL"), "https://s3."+a.Region+".amazonaws.com"))
	if err != nil {
		return nil, "", err
	}
	a.Scheme, a.Host = endpoint.Scheme, endpoint.Host
	a.Credentials, _ = wallet.Usual()
	a, _ = o.applyTo(a)
	return &Bucket{u.Host, newClient(a, environ)}, strings.TrimPrefix(u.Path, "/"), nil
}

// OpenStoreBucket is like OpenBucket, but prefers the credentials of Reprise's own store.
func OpenStoreBucket(location string, environ []string) (b *Bucket, prefix string, err error) {
	if b, prefix, err = OpenBucket(location, environ); err == nil {
		b.store.Credentials = cmp.Or(credentialsIn(environ, "REPRISE_STORE_"), b.store.Credentials)
	}
	return b, prefix, err
}

// Name returns the bucket's name, as a guest or a user gave it.
func (b *Bucket) Name() string { return b.name }

func (b *Bucket) String() string {
	return printable.Text(b.name + " at " + b.store.Host)
}

// Versioned reports whether what is written now gets a version.
func (b *Bucket) Versioned(ctx context.Context) (bool, error) {
	var settings struct{ Status string }
	err := b.setting(ctx, "versioning", &settings)
	return settings.Status == "Enabled", err
}

// An Expiry is a lifecycle rule's way of making objects unreadable, by deleting or archiving them.
type Expiry struct {
	Rule       string
	Prefix     string // of the keys; the rule may have further conditions
	Noncurrent bool   // it counts from when a version is replaced, and not from when it is made
	Archives   bool
	After      time.Duration
}

// Expiries returns those of the bucket's rules that are in force.
func (b *Bucket) Expiries(ctx context.Context) ([]Expiry, error) {
	var l lifecycle
	err := b.setting(ctx, "lifecycle", &l)
	return l.expiries(time.Now()), err
}

// setting leaves v alone if the bucket lacks the setting, or its store knows of none such.
func (b *Bucket) setting(ctx context.Context, name string, v any) error {
	response, err := b.store.get(ctx, b.name, "", url.Values{name: {""}}, http.Header{"Connection": {"close"}})
	if err == nil && response.StatusCode != http.StatusOK {
		refused := readRefusal(response)
		if refused.status == http.StatusNotImplemented || refused.code == "NoSuchLifecycleConfiguration" {
			return nil
		}
		err = refused
	} else if err == nil {
		defer response.Body.Close()
		err = xml.NewDecoder(io.LimitReader(response.Body, maxSettings)).Decode(v)
	}
	if err != nil {
		return fmt.Errorf("cannot read its %s: %w", name, err)
	}
	return nil
}

type lifecycle struct {
	Rules []struct {
		ID, Status, Prefix string
		FilterPrefix       string   `xml:"Filter>Prefix"`
		AndPrefix          string   `xml:"Filter>And>Prefix"`
		Expiration         []action `xml:"Expiration"`
		Transition         []action `xml:"Transition"`
		OldExpiration      []action `xml:"NoncurrentVersionExpiration"`
		OldTransition      []action `xml:"NoncurrentVersionTransition"`
	} `xml:"Rule"`
}

type action struct {
	Days, NoncurrentDays *uint32
	Date                 *time.Time
	StorageClass         string
}

func (l lifecycle) expiries(now time.Time) (expiries []Expiry) {
	for _, rule := range l.Rules {
		add := func(noncurrent bool, actions []action) {
			for _, a := range actions {
				if after, ok := a.after(now); ok && rule.Status == "Enabled" {
					prefix := cmp.Or(rule.Prefix, rule.FilterPrefix, rule.AndPrefix)
					expiries = append(expiries, Expiry{rule.ID, prefix, noncurrent, a.StorageClass != "", after})
				}
			}
		}
		add(false, append(rule.Expiration, rule.Transition...))
		add(true, append(rule.OldExpiration, rule.OldTransition...))
	}
	return expiries
}

// after returns when the action makes an object unreadable, if it does.
func (a action) after(now time.Time) (time.Duration, bool) {
	const century = 36500
	switch days := cmp.Or(a.Days, a.NoncurrentDays); {
	case a.StorageClass != "" && a.StorageClass != "GLACIER" && a.StorageClass != "DEEP_ARCHIVE":
		return 0, false
	case days != nil:
		return time.Duration(min(*days, century)) * day, true
	case a.Date != nil:
		return max(a.Date.Sub(now), 0), true
	}
	return 0, false
}
