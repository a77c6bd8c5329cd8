package upstream

import (
	"bytes"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"net"
	"sync"
	"time"
)

// An authority signs a certificate for any name. Its key never leaves the process, and only the sandbox trusts it.
type authority struct {
	key  *ecdsa.PrivateKey
	root *x509.Certificate

	mu     sync.Mutex
	issued map[string]tls.Certificate
}

// template is valid at whatever time the program is told that it is.
func template(name string) *x509.Certificate {
	return &x509.Certificate{
		Subject: pkix.Name{CommonName: name}, NotBefore: time.Unix(0, 0), NotAfter: time.Date(2200, 1, 1, 0, 0, 0, 0, time.UTC),
		BasicConstraintsValid: true, KeyUsage: x509.KeyUsageDigitalSignature,
	}
}

func newAuthority() (_ *authority, err error) {
	a := &authority{issued: map[string]tls.Certificate{}}
	if a.key, err = ecdsa.GenerateKey(elliptic.P256(), rand.Reader); err != nil {
		return nil, err
	}
	root := template("Reprise rerun")
	root.IsCA, root.KeyUsage = true, x509.KeyUsageCertSign
	der, err := x509.CreateCertificate(rand.Reader, root, root, a.key.Public(), a.key)
	if err == nil {
		a.root, err = x509.ParseCertificate(der)
	}
	return a, err
}

// certificate takes a name, or an address with its port.
func (a *authority) certificate(name string) (tls.Certificate, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if host, _, err := net.SplitHostPort(name); err == nil {
		name = host
	}
	if c, ok := a.issued[name]; ok {
		return c, nil
	}
	leaf := template("server")
	leaf.ExtKeyUsage, leaf.DNSNames = []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth}, []string{name}
	if ip := net.ParseIP(name); ip != nil {
		leaf.IPAddresses, leaf.DNSNames = []net.IP{ip}, []string{"localhost"}
	}
	der, err := x509.CreateCertificate(rand.Reader, leaf, a.root, a.key.Public(), a.key)
	if err != nil {
		return tls.Certificate{}, err
	}
	a.issued[name] = tls.Certificate{Certificate: [][]byte{der}, PrivateKey: a.key}
	return a.issued[name], nil
}

// Authority returns the certificate that the program has to trust, as PEM.
func (s *Server) Authority() []byte {
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: s.authority.root.Raw})
}

// IsTrustStore reports whether a file is a list of certificates that begins with one which may be trusted as a root.
func IsTrustStore(content []byte) bool {
	block, _ := pem.Decode(content)
	if block == nil || block.Type != "CERTIFICATE" || bytes.Contains(content, []byte("PRIVATE KEY")) {
		return false
	}
	first, err := x509.ParseCertificate(block.Bytes)
	return err != nil || first.IsCA || bytes.Equal(first.RawIssuer, first.RawSubject)
}
