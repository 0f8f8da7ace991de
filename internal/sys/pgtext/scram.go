package pgtext

import (
	"crypto/hmac"
	"crypto/pbkdf2"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/xdg-go/stringprep"
	"golang.org/x/text/unicode/norm"
)

// SaltSize is the length of the salts that PostgreSQL itself makes.
const SaltSize = 16

const scramIterations = 4096

// The six digits bound the work that a verifier from elsewhere can ask for.
var verifierForm = regexp.MustCompile(
	`^SCRAM-SHA-256\$([1-9][0-9]{0,5}):([A-Za-z0-9+/]+={0,2})\$[A-Za-z0-9+/]{43}=:[A-Za-z0-9+/]{43}=$`)

// Verifier gives the SCRAM-SHA-256 verifier of a password, as pg_authid stores
// it. The same password and salt give the same verifier.
func Verifier(password string, salt []byte) (string, error) {
	return verifier(password, salt, scramIterations)
}

// VerifierMatches tells whether a password logs in against a verifier.
func VerifierMatches(stored, password string) bool {
	iterations, salt, ok := parseVerifier(stored)
	if !ok {
		return false
	}
	made, err := verifier(password, salt, iterations)
	return err == nil && hmac.Equal([]byte(made), []byte(stored))
}

// IsVerifier tells whether PostgreSQL would store s as it is. Anything else it
// takes for a clear password.
func IsVerifier(s string) bool {
	_, _, ok := parseVerifier(s)
	return ok
}

func parseVerifier(s string) (iterations int, salt []byte, ok bool) {
	parts := verifierForm.FindStringSubmatch(s)
	if parts == nil {
		return 0, nil, false
	}
	iterations, err := strconv.Atoi(parts[1])
	if err != nil {
		return 0, nil, false
	}
	salt, err = base64.StdEncoding.DecodeString(parts[2])
	return iterations, salt, err == nil
}

func verifier(password string, salt []byte, iterations int) (string, error) {
	salted, err := pbkdf2.Key(sha256.New, PreparePassword(password), salt, iterations, sha256.Size)
	if err != nil {
		return "", fmt.Errorf("derive a SCRAM key: %w", err)
	}
	sign := func(text string) []byte {
		mac := hmac.New(sha256.New, salted)
		mac.Write([]byte(text))
		return mac.Sum(nil)
	}
	stored := sha256.Sum256(sign("Client Key"))
	encode := base64.StdEncoding.EncodeToString
	server := sign("Server Key")
	return fmt.Sprintf("SCRAM-SHA-256$%d:%s$%s:%s", iterations, encode(salt), encode(stored[:]), encode(server)), nil
}

// PreparePassword gives the text from which a password's SCRAM keys are derived. It
// follows libpq, which departs from RFC 4013 twice: it looks for prohibited characters
// before it normalizes, and it uses a password that it cannot prepare as it is.
func PreparePassword(password string) string {
	if !utf8.ValidString(password) {
		return password
	}
	mapped := []rune(strings.Map(func(r rune) rune {
		if stringprep.TableC1_2.Contains(r) {
			return ' '
		}
		// The library's table lacks U+1806.
		if _, toNothing := stringprep.TableB1.Map(r); toNothing || r == 0x1806 {
			return -1
		}
		return r
	}, password))
	if len(mapped) == 0 {
		return password
	}
	for _, prohibited := range stringprep.SASLprep.Prohibits {
		if slices.ContainsFunc(mapped, prohibited.Contains) {
			return password
		}
	}
	rightToLeft, leftToRight := stringprep.TableD1.Contains, stringprep.TableD2.Contains
	if slices.ContainsFunc(mapped, rightToLeft) &&
		(slices.ContainsFunc(mapped, leftToRight) || !rightToLeft(mapped[0]) || !rightToLeft(mapped[len(mapped)-1])) {
		return password
	}
	return norm.NFKC.String(string(mapped))
}
