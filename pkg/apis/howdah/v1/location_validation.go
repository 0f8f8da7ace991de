package v1

import (
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation/field"
)

var prefixForm = regexp.MustCompile(`^[^\x00-\x1f\\]*$`)

const mostWorkers = 64

func (l Location) place() string {
	place := strings.Trim(l.Prefix, "/")
	switch {
	case l.S3 != nil:
		return place + " s3 " + l.S3.Endpoint + " " + l.S3.Bucket
	case l.Azure != nil:
		return place + " azure " + l.Azure.Account + " " + l.Azure.Container
	case l.GCS != nil:
		return place + " gcs " + l.GCS.Endpoint + " " + l.GCS.Bucket
	case l.Volume != nil:
		return place + " volume " + l.Volume.ClaimName
	}
	return place
}

func (l Location) validate(path *field.Path) field.ErrorList {
	errs := slices.Concat(
		l.EncryptionSecret.validate(path.Child("encryptionSecret")),
		between(path.Child("workers"), l.Workers, 0, mostWorkers),
	)
	climbsOut := slices.Contains(strings.Split(l.Prefix, "/"), "..")
	if climbsOut || !prefixForm.MatchString(l.Prefix) {
		errs = append(errs, field.Invalid(path.Child("prefix"), l.Prefix,
			"must be a path without .., backslashes or control characters"))
	}
	switch {
	case countGiven(l.S3 != nil, l.Azure != nil, l.GCS != nil, l.Volume != nil) != 1:
		return append(errs, field.Forbidden(path, "must have one of s3, azure, gcs and volume"))
	case l.S3 != nil:
		return append(errs, l.S3.validate(path.Child("s3"))...)
	case l.Azure != nil:
		return append(errs, validateReference(path.Child("azure", "credentialsSecret"), l.Azure.CredentialsSecret)...)
	case l.GCS != nil:
		return slices.Concat(errs,
			validateBucket(path.Child("gcs", "bucket"), l.GCS.Bucket),
			validateReference(path.Child("gcs", "credentialsSecret"), l.GCS.CredentialsSecret))
	}
	return append(errs, validateReference(path.Child("volume", "claimName"), l.Volume.ClaimName)...)
}

func (s *S3) validate(path *field.Path) field.ErrorList {
	errs := slices.Concat(
		validateBucket(path.Child("bucket"), s.Bucket),
		validateReference(path.Child("credentialsSecret"), s.CredentialsSecret),
		s.CA.validate(path.Child("ca")),
	)
	if s.KMSKeyID != "" && s.ServerSideEncryption != "aws:kms" {
		errs = append(errs, field.Forbidden(path.Child("kmsKeyID"), "needs serverSideEncryption: aws:kms"))
	}
	return errs
}

func validateBucket(path *field.Path, name string) field.ErrorList {
	if strings.ContainsAny(name, "/: ") {
		return field.ErrorList{field.Invalid(path, name, "must be only the bucket's name; a path goes in prefix")}
	}
	return nil
}
