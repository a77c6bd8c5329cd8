package endpoint

import (
	"net/url"
	"slices"
	"strings"

	"github.com/reprise-faas/reprise/internal/objects"
)

// redirect returns the environment with local in the place of upstream.
func redirect(environ []string, upstream, local *url.URL) []string {
	environ = slices.Clone(environ)
	values := map[string]string{}
	for i, variable := range environ {
		name, value, _ := strings.Cut(variable, "=")
		values[name] = value
		if u, err := objects.ParseEndpoint(value); err == nil && same(u, upstream) && !strings.HasPrefix(name, "REPRISE_") {
			environ[i] = name + "=" + local.String()
		}
	}
	set := func(name, value string) {
		environ = slices.DeleteFunc(environ, func(v string) bool { return strings.HasPrefix(v, name+"=") })
		environ = append(environ, name+"="+value)
	}
	set("AWS_ENDPOINT_URL_S3", local.String())
	if values["http_proxy"] != "" || values["HTTP_PROXY"] != "" {
		exempt := strings.Trim(values["no_proxy"]+","+values["NO_PROXY"], ",")
		if exempt != "*" {
			exempt = strings.TrimPrefix(exempt+","+local.Hostname(), ",")
		}
		set("no_proxy", exempt)
		set("NO_PROXY", exempt)
	}
	return environ
}

func same(a, b *url.URL) bool {
	return a.Scheme == b.Scheme && strings.EqualFold(hostOf(a), hostOf(b))
}

// hostOf leaves a default port out, as SDKs do when they sign.
func hostOf(u *url.URL) string {
	if u.Scheme == "https" {
		return strings.TrimSuffix(u.Host, ":443")
	}
	return strings.TrimSuffix(u.Host, ":80")
}
