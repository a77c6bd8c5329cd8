package provider

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"net/url"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/reprise-faas/reprise/internal/faas"
	"github.com/reprise-faas/reprise/provider/internal/objectstore"
)

func isURL(location string) bool { return strings.Contains(location, "://") }

// isForSupervisors knows the variables with the store's credentials and limits.
func isForSupervisors(variable string) bool {
	return strings.HasPrefix(variable, "REPRISE_") && !strings.HasPrefix(variable, "REPRISE_PASSWORD") || strings.HasPrefix(variable, "AWS_")
}

// startObjectStore starts the embedded S3 server, unless an existing one is named.
func (p *platform) startObjectStore(ctx context.Context) error {
	if endpoint := p.S3Endpoint; endpoint != "" {
		// The operator's credentials are not for tenants, who bring their own.
		p.variables = func(context.Context, string) ([]string, error) { return []string{"AWS_ENDPOINT_URL=" + endpoint}, nil }
		return p.useObjectStore(endpoint)
	}
	server, err := objectstore.Start(filepath.Join(p.dir, "s3"), p.S3Port, p.Log)
	if err != nil {
		return err
	}
	p.onStop(server.Stop)
	p.variables, p.addresses.S3Variables = server.Variables, server.VariablesFile(faas.DefaultNamespace)
	if _, err := server.Variables(ctx, faas.DefaultNamespace); err != nil {
		return err
	}
	return p.useObjectStore("http://" + server.Address())
}

// useObjectStore gives a server the same address for functions, supervisors and replays. One on the
// machine's loopback is therefore on each replica's too.
func (p *platform) useObjectStore(endpoint string) error {
	u, err := url.Parse(endpoint)
	if err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Hostname() == "" {
		return fmt.Errorf("%.80q is not an S3 endpoint, such as http://127.0.0.1:9000", endpoint)
	}
	port, _ := strconv.Atoi(cmp.Or(u.Port(), map[string]string{"http": "80", "https": "443"}[u.Scheme]))
	if u.Hostname() == "localhost" || u.Hostname() == "127.0.0.1" {
		p.HostPorts = append(p.HostPorts, port)
	}
	p.addresses.S3Endpoint, p.ObjectStores = endpoint, append(p.ObjectStores, net.JoinHostPort(u.Hostname(), strconv.Itoa(port)))
	return nil
}
