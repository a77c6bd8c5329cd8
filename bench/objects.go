package main

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/minio/minio-go/v7"
	"golang.org/x/sys/unix"

	"github.com/reprise-faas/reprise/internal/s3test"
)

const (
	objectCount   = 20
	objectSize    = 100_000_000
	objectsTarget = 20e6 // bytes that objectCount calls may add to the store
	objectBucket  = "data"
	copyKey       = "copy"
)

// objectWorkloads measure calls that each download another object to a file, and upload that.
func (b *bench) objectWorkloads() []workload {
	var workloads []workload
	for _, uploader := range []server{
		{name: "python", argv: []string{b.python, "functions/uploader/python/server.py"}},
		{name: "node", argv: []string{b.node, "functions/uploader/node/server.js"}},
		{name: "go", argv: []string{b.program("uploader-go")}},
	} {
		workloads = append(workloads, workload{
			name:   "objects/" + uploader.name,
			rounds: objectCount,
			long:   true,
			run: b.withStore(func(ctx context.Context, s *store, rounds int) ([]row, error) {
				return b.compareCopies(ctx, s, uploader.argv, rounds)
			}),
		})
	}
	return workloads
}

func (b *bench) compareCopies(ctx context.Context, s *store, argv []string, rounds int) ([]row, error) {
	sdk, err := filepath.Abs(".tools/aws-sdk/node_modules")
	if err != nil {
		return nil, err
	}
	dir := filepath.Join(s.dir, "objects")
	defer os.RemoveAll(dir)
	s3, err := startBucket(dir, objectBucket, true)
	if err != nil {
		return nil, err
	}
	defer s3.Stop()
	data := &objects{server: s3}
	if err := data.fill(ctx, rounds); err != nil {
		return nil, err
	}

	var drivers [armCount]*copyDriver
	r, err := b.runTrial(ctx, trial{
		argv: argv, where: b.oneCore(), store: s,
		noStrace: true, // it would take several times as long as the other arms together
		env:      append(s3.SDKEnv(s3.User), "S3_ENDPOINT="+s3.Endpoint, "NODE_PATH="+sdk, "NODE_NO_WARNINGS=1", "TMPDIR="+s.dir),
		attach: func(p *process, a arm) (driver, error) {
			first, err := newRequestDriver(p, a, 1)
			if err != nil {
				return nil, err
			}
			drivers[a] = &copyDriver{ctx: ctx, server: first, arm: a, objects: data}
			return drivers[a], first.clients[0].close()
		},
	}, rounds)
	if err != nil {
		return nil, err
	}
	added := figure{label: "added to the store in all", unit: formatBytes, target: objectsTarget * float64(rounds) / objectCount}
	rows := []row{
		comparison{label: "median", relation: ratio, typical: true}.row(r.mean),
		comparison{label: "mean", relation: ratio}.row(r.mean),
		comparison{label: "CPU", relation: ratio}.row(r.cpu),
		added.row(r.growth.total()),
		figure{label: "  of which program files that the calls loaded", unit: formatBytes}.row(r.growth.programs),
	}
	if err := data.overwrite(ctx); err != nil {
		return rows, err
	}
	replays, err := replayCopies(ctx, s, drivers[recorded].responses)
	return append(rows, replays...), err
}

// replayCopies begins with the last call, whose replay caches keyframes for the earlier ones.
func replayCopies(ctx context.Context, s *store, responses []responseHash) (rows []row, err error) {
	last := len(responses) - 1
	seen := make(map[int]bool)
	for _, n := range slices.Compact([]int{last, 0, last / 2, max(last-1, 0), last}) {
		label := fmt.Sprintf("replay of call %d, all objects being overwritten", n+1)
		if seen[n] {
			label = fmt.Sprintf("replay of call %d again", n+1)
		}
		seen[n] = true
		progress("%s", label)
		c, err := s.replayCall(ctx, copyCallID(n), responses[n])
		if err != nil {
			return rows, err
		}
		rows = append(rows, costRow(label, 0, c))
	}
	return rows, nil
}

func objectKey(n int) string  { return fmt.Sprint("object-", n) }
func copyCallID(n int) string { return fmt.Sprint("copy-", n) }

// objects are what the calls read: random bytes, in a versioned bucket.
type objects struct {
	server  *s3test.Server
	digests []string // SHA-256, in hexadecimal
}

func (o *objects) fill(ctx context.Context, count int) error {
	progress("uploading %d objects", count)
	random := rand.NewChaCha8([32]byte{})
	for n := range count {
		digest := sha256.New()
		if err := o.put(ctx, n, io.TeeReader(io.LimitReader(random, objectSize), digest), objectSize); err != nil {
			return err
		}
		o.digests = append(o.digests, fmt.Sprintf("%x", digest.Sum(nil)))
	}
	return nil
}

func (o *objects) overwrite(ctx context.Context) error {
	const text = "overwritten"
	for n := range o.digests {
		if err := o.put(ctx, n, strings.NewReader(text), int64(len(text))); err != nil {
			return err
		}
	}
	return nil
}

func (o *objects) put(ctx context.Context, n int, content io.Reader, size int64) error {
	options := minio.PutObjectOptions{DisableMultipart: true, DisableContentSha256: true}
	if _, err := o.server.Client.PutObject(ctx, objectBucket, objectKey(n), content, size, options); err != nil {
		return fmt.Errorf("upload %s: %w", objectKey(n), err)
	}
	return nil
}

// removeCopy checks that a call has uploaded its object, and frees the disk of it.
func (o *objects) removeCopy(ctx context.Context) error {
	info, err := o.server.Client.StatObject(ctx, objectBucket, copyKey, minio.StatObjectOptions{})
	if err != nil {
		return fmt.Errorf("look for the copy: %w", err)
	}
	if info.Size != objectSize {
		return fmt.Errorf("the copy has %d bytes", info.Size)
	}
	return o.server.Client.RemoveObject(ctx, objectBucket, copyKey, minio.RemoveObjectOptions{VersionID: info.VersionID})
}

// A copyDriver has an uploader copy the next object in each turn.
type copyDriver struct {
	ctx       context.Context
	server    *requestDriver // for its address and process
	arm       arm
	objects   *objects
	responses []responseHash
}

func (d *copyDriver) turn() (timing, error) {
	c, err := dial(d.server.address) // Node.js closes a connection that idles through the other turns
	if err != nil {
		return timing{}, err
	}
	defer c.close()
	n := len(d.responses)
	target := fmt.Sprintf("/copy?bucket=%s&key=%s&to=%s", objectBucket, objectKey(n), copyKey)
	start := time.Now()
	status, body, err := c.exchange(postCall(target, copyCallID(n), ""))
	elapsed := float64(time.Since(start))
	if err != nil {
		return timing{}, err
	}
	if status != http.StatusOK || !strings.Contains(string(body), d.objects.digests[n]) {
		return timing{}, errors.New(objectKey(n) + " was not copied: " + string(body))
	}
	d.responses = append(d.responses, hashResponse(body))
	if d.arm == recorded {
		progress("call %d of %d took %s", n+1, len(d.objects.digests), formatNanoseconds(elapsed))
	}
	return timing{operations: 1, median: elapsed, mean: elapsed}, d.objects.removeCopy(d.ctx)
}

func (d *copyDriver) finish() error {
	return unix.Kill(d.server.pid, unix.SIGTERM)
}
