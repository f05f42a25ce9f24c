package testserver

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"net"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/larder/larder/internal/redisproc"
)

// RedisTLS is like Redis, for a server that speaks only TLS. The configuration
// trusts the server's certificate, and the server's Client uses it.
func RedisTLS(tb testing.TB, args ...string) (*Server, *tls.Config) {
	tb.Helper()
	file := filepath.Join(tb.TempDir(), "server.pem")
	config, err := writeCertificate(file)
	if err != nil {
		tb.Fatalf("make a certificate: %v", err)
	}
	proc, err := redisproc.NewTLS(file, file, config, args...)
	own(tb, proc, err)
	return &Server{Addr: proc.Addr, tb: tb, proc: proc, tls: config}, config.Clone()
}

// writeCertificate writes a self-signed certificate for 127.0.0.1 and its key to
// one file, and returns a configuration that trusts it.
func writeCertificate(file string) (*tls.Config, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	template := &x509.Certificate{
		Subject:     pkix.Name{CommonName: "larder test"},
		IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
		NotBefore:   time.Now().Add(-time.Hour),
		NotAfter:    time.Now().Add(24 * time.Hour),
	}
	certDER, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	if err != nil {
		return nil, err
	}
	keyDER, err := x509.MarshalPKCS8PrivateKey(key)
	if err != nil {
		return nil, err
	}
	text := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certDER})
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(text)
	text = append(text, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: keyDER})...)
	return &tls.Config{RootCAs: roots, ServerName: "127.0.0.1"}, os.WriteFile(file, text, 0o600)
}
