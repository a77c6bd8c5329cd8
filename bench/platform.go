package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/netip"
	"os"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/reprise-faas/reprise/internal/imagebuild"
)

// A platform is `reprise up`, on both cores.
type platform struct {
	*process
	address netip.AddrPort
	image   string // of gospin
}

const platformPassword = "bench"

// withPlatform gives a workload one of its own.
func (b *bench) withPlatform(run func(context.Context, *platform, int) ([]row, error)) func(context.Context, int) ([]row, error) {
	return func(ctx context.Context, rounds int) (rows []row, err error) {
		if os.Geteuid() != 0 {
			return []row{{label: "left out, as the platform needs root"}}, nil
		}
		p := &platform{image: b.program("spin.tar")}
		image := imagebuild.Image{Cmd: []string{"/spin"}, Env: []string{"ADDRESS=:8080"}, Files: map[string]string{"/spin": b.program("spin-go")}}
		if err := image.Write(p.image); err != nil {
			return nil, err
		}
		home := b.program("platform")
		cmd := b.place(context.WithoutCancel(ctx), b.twoCores(), []string{b.reprise, "up", "--listen", "127.0.0.1:0"})
		cmd.Env = append(cmd.Env, "REPRISE_HOME="+home, "REPRISE_PASSWORD="+platformPassword)
		if p.process, err = startProcess(cmd); err != nil {
			return nil, err
		}
		defer func() { err = errors.Join(err, cmd.Process.Signal(unix.SIGTERM), p.wait(), os.RemoveAll(home)) }()
		banner, err := p.readLine()
		if err != nil {
			return nil, err
		} else if p.address, err = netip.ParseAddrPort(strings.TrimPrefix(banner, "listening on http://")); err != nil {
			return nil, err
		}
		return run(ctx, p, rounds)
	}
}

// deploy starts gospin with a fixed number of replicas. Settings are annotations, without com.reprise.
func (p *platform) deploy(name string, replicas int, settings map[string]string) error {
	annotations := map[string]string{"com.openfaas.scale.min": strconv.Itoa(replicas), "com.openfaas.scale.max": strconv.Itoa(replicas)}
	for key, value := range settings {
		annotations["com.reprise."+key] = value
	}
	body, _ := json.Marshal(map[string]any{"service": name, "image": p.image, "annotations": annotations})
	response, err := http.Post(fmt.Sprintf("http://admin:%s@%s/system/functions", platformPassword, p.address), "application/json", bytes.NewReader(body))
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if complaint, _ := io.ReadAll(response.Body); response.StatusCode != http.StatusAccepted || len(complaint) > 0 {
		return fmt.Errorf("deploying %s: %s", name, complaint)
	}
	return nil
}

// startSpinner starts gospin outside the platform.
func (b *bench) startSpinner(ctx context.Context) (_ *client, stop func(), err error) {
	p, err := startProcess(b.place(ctx, b.twoCores(), []string{b.program("spin-go")}))
	if err != nil {
		return nil, nil, err
	}
	var c *client
	address, err := listenAddress(p)
	if err == nil {
		c, err = dial(address)
	}
	if err != nil {
		p.close()
		return nil, nil, err
	}
	return c, func() { _ = c.close(); p.close() }, nil
}
