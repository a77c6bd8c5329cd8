package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/netip"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/reprise-faas/reprise/internal/imagebuild"
	"github.com/reprise-faas/reprise/internal/remote"
	"github.com/reprise-faas/reprise/internal/settings"
	"github.com/reprise-faas/reprise/provider"
)

func upCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "up",
		Short: "Run the platform: an OpenFaaS provider that records every call",
		Long: `Run an OpenFaaS provider and gateway that records every call, and the replay service.

It needs root, containerd, runc and the CNI plugins, and no configuration: it starts a private
containerd, network and S3 server, and makes a password. Ctrl-C stops it and cleans up.
Functions, secrets, queued calls and recordings stay in REPRISE_HOME for the next start.

Each flag has a variable: REPRISE_LISTEN for --listen, and so on.`,
		Args: cobra.NoArgs,
	}
	c := provider.Config{Log: slog.New(slog.NewTextHandler(os.Stderr, nil))}
	stored, flags := addStoreFlags(cmd), cmd.Flags()
	_ = cmd.PersistentFlags().MarkHidden("namespace") // it serves them all
	flags.SortFlags = false
	flags.StringVar(&c.Listen, "listen", "127.0.0.1:8080", "the `address` of the gateway and the replay service")
	flags.StringVar(&c.TLSCert, "tls-cert", "", "serve HTTPS with the certificate in this `file`")
	flags.StringVar(&c.TLSKey, "tls-key", "", "the `file` with that certificate's key")
	flags.StringVar(&c.PasswordFile, "password-file", "", "the `file` with admin's password (default: REPRISE_PASSWORD, or one that is made)")
	flags.StringVar(&c.Containerd, "containerd", "", "use the containerd at this `socket`")
	flags.StringVar(&c.Snapshotter, "snapshotter", "", "containerd's snapshotter, by `name` (default overlayfs, if that works)")
	flags.StringVar(&c.CNIConfigDir, "cni-conf-dir", "", "use the first CNI network in this `folder`")
	flags.StringSliceVar(&c.CNIPluginDirs, "cni-bin-dir", nil, "the `folders` with the CNI plugins (default: the usual ones)")
	flags.TextVar(&c.Subnet, "subnet", netip.MustParsePrefix("10.62.0.0/16"), "the private network's `addresses`")
	flags.IntSliceVar(&c.HostPorts, "host-ports", nil, "let every function reach these `ports` of this machine's loopback, on its own")
	flags.StringVar(&c.S3Endpoint, "s3-endpoint", "", "use the S3 server at this `URL`")
	flags.IntVar(&c.S3Port, "s3-port", 0, "the embedded S3 server's `port` (default: chosen once, and kept)")
	flags.StringSliceVar(&c.ObjectStores, "object-stores", nil, "further S3 servers whose objects are logged by version, as `HOST:PORT`")
	flags.IntVar(&c.MaxReplays, "max-replays", 0, "how many replays run at once (default: one for each CPU, from 2 to 8)")
	flags.Var((*settings.Size)(&c.ReplayMemory), "replay-memory", "the most memory that one replay may use")
	flags.DurationVar(&c.ReplayTimeout, "replay-timeout", 10*time.Minute, "the longest that one request to the replay service may take")
	flags.DurationVar(&c.VerifyEvery, "verify-every", 5*time.Minute, "how often a few new calls are replayed, to check that they are exact; 0 for never")
	flags.DurationVar(&c.DrainTime, "drain-time", 10*time.Second, "how long calls in flight are waited for at the end")
	asJSON := addJSONFlag(cmd, "print the addresses as one line of JSON, once it serves")
	cmd.RunE = func(cmd *cobra.Command, _ []string) (err error) {
		if err := setFromVariables(cmd.LocalNonPersistentFlags()); err != nil {
			return err
		} else if err := checkPorts(c); err != nil {
			return usageError(cmd, err)
		} else if c.Store, err = stored.config(); err != nil {
			return err
		}
		c.Ready = func(a provider.Addresses) { _ = printer(*asJSON, describePlatform)(a) }
		signals := []os.Signal{os.Interrupt, syscall.SIGTERM}
		if !signal.Ignored(syscall.SIGHUP) { // as under nohup
			signals = append(signals, syscall.SIGHUP)
		}
		ctx, stop := signal.NotifyContext(cmd.Context(), signals...)
		defer stop()
		signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE) // losing its terminal or pipe should not end it uncleanly
		defer context.AfterFunc(ctx, func() {
			stop()
			remark("stopping; a second Ctrl-C does not wait for calls in flight")
		})()
		return provider.Run(ctx, c)
	}
	return cmd
}

// setFromVariables gives each flag that is not set the value of its REPRISE_ variable.
func setFromVariables(flags *pflag.FlagSet) (err error) {
	flags.VisitAll(func(f *pflag.Flag) {
		name := "REPRISE_" + strings.ToUpper(strings.ReplaceAll(f.Name, "-", "_"))
		if text := os.Getenv(name); text != "" && !f.Changed {
			if failure := f.Value.Set(text); failure != nil {
				err = errors.Join(err, fmt.Errorf("%s is %q: %w", name, text, failure))
			}
		}
	})
	return err
}

func checkPorts(c provider.Config) error {
	for _, port := range c.HostPorts {
		if port < 1 || port > 65535 || port == 8080 {
			return fmt.Errorf("--host-ports has %d: a port is from 1 to 65535, and 8080 is the functions' own", port)
		}
	}
	for _, server := range c.ObjectStores {
		if _, _, err := net.SplitHostPort(server); err != nil || strings.Contains(server, "/") {
			return fmt.Errorf("--object-stores has %q: give HOST:PORT", server)
		}
	}
	return nil
}

func describePlatform(a provider.Addresses) string {
	var text strings.Builder
	fmt.Fprintf(&text, "listening on %s\n\n", a.Gateway)
	if a.Gateway != remote.DefaultGateway {
		fmt.Fprintf(&text, "  export OPENFAAS_URL=%s\n", a.Gateway)
	}
	if a.PasswordFile == "" {
		text.WriteString("  printenv REPRISE_PASSWORD | faas-cli login --password-stdin\n")
	} else {
		fmt.Fprintf(&text, "  faas-cli login --password-stdin < %s\n", imagebuild.ShellWord(a.PasswordFile))
	}
	text.WriteString("  faas-cli deploy --name NAME --image IMAGE    # or first: reprise build DIR\n")
	text.WriteString("  reprise ls                                   # its calls, to show or replay\n")
	if fmt.Fprintf(&text, "\nS3 is at %s", a.S3Endpoint); a.S3Variables != "" {
		fmt.Fprintf(&text, "; for a client: . %s", imagebuild.ShellWord(a.S3Variables))
	}
	return text.String() + "\n"
}
