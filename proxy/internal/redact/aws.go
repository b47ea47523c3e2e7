package redact

import (
	"errors"
	"net/http"
	"slices"
	"strings"

	"github.com/lnk-sandbox/lnk/internal/base/sigv4"
	"github.com/lnk-sandbox/lnk/spec"
)

// signsAWS passes over the two other parts of AWS credentials, so that it does no harm to give aws_sigv4 to all three.
func (s *Secret) signsAWS() bool {
	return s.options.AWSSigV4 && !strings.HasSuffix(s.name, "_KEY_ID") && !strings.HasSuffix(s.name, "_TOKEN")
}

// AWSCredentials returns the real credentials for a request whose client signed it with placeholders. They are zero if
// the policy does not say to sign, or if the request has another account's key ID. userKeyID is the ID that is no secret, or "".
func AWSCredentials(claim sigv4.Claim, header http.Header, secrets []*Secret, userKeyID string) (sigv4.Credentials, error) {
	var signers []*Secret
	found := sigv4.Credentials{SessionToken: header.Get(sigv4.TokenHeader)}
	if claim.KeyID == userKeyID {
		found.KeyID = userKeyID
	}
	for _, s := range secrets {
		switch {
		case s.signsAWS():
			signers = append(signers, s)
		case s.isNeverSent():
		case s.isPlaceholder(claim.KeyID):
			found.KeyID = s.value
		case s.isPlaceholder(found.SessionToken):
			found.SessionToken = s.value
		}
	}
	switch {
	case len(signers) == 0 || found.KeyID == "":
		return sigv4.Credentials{}, nil
	case len(signers) > 1:
		return sigv4.Credentials{}, errors.New("more than one of this host's secrets has aws_sigv4; give that only to the secret access key of one account")
	}
	found.SecretKey = signers[0].value
	return found, nil
}

func (s *Secret) isPlaceholder(text string) bool {
	return text == s.placeholder || text == s.Placeholder()
}

// ExplainUnsigned says why lnk did not sign a request that has this claim. certain is false if its client may have had a real key.
func ExplainUnsigned(claim sigv4.Claim, secrets []*Secret, host spec.Name) (why Unreplaced, certain bool) {
	const cause = "an AWS signature that is made with a placeholder is wrong, and lnk "
	certain = slices.ContainsFunc(secrets, func(s *Secret) bool { return s.isPlaceholder(claim.KeyID) })
	key := slices.IndexFunc(secrets, func(s *Secret) bool {
		return s.signsAWS() || strings.Contains(s.name, "SECRET") && !s.isPlaceholder(claim.KeyID)
	})
	signs := slices.ContainsFunc(secrets, (*Secret).signsAWS)
	switch {
	case key < 0:
		return Unreplaced{Reason: cause + "signs only with a secret access key that is a secret of this host, with aws_sigv4 = true"}, false
	case claim.Unsupported != "":
		return Unreplaced{Reason: cause + "can't sign " + claim.Unsupported}, certain
	case signs:
		return Unreplaced{
			Reason: cause + "signs only if the access key ID is a secret of this host too, or is $AWS_ACCESS_KEY_ID",
			Grant:  spec.Grant{Key: spec.KeySecrets, Value: "AWS_ACCESS_KEY_ID@" + host.String()},
		}, false
	}
	return Unreplaced{
		Reason: cause + "does not sign without " + secrets[key].setting(spec.KeySecretAWSSigV4, ""),
		Grant:  spec.Grant{Key: spec.KeySecretAWSSigV4, Value: secrets[key].name},
	}, certain
}
