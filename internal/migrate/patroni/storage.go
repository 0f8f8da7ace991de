package patroni

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"github.com/howdah-pg/howdah/internal/contract/desired"
	"github.com/howdah-pg/howdah/internal/sys/pki"
)

var (
	placeKeys = []string{"s3", "azure", "gcs", "directory"}
	// An endpoint has no login and no query, since it is named in errors.
	hostURL = regexp.MustCompile(`^https?://[^\s/@]+/?$`)
	pathURL = regexp.MustCompile(`^https?://[^\s@?#]+$`)
)

// readLocation gives a storage whose Root is only the prefix.
func readLocation(s *section) desired.Storage {
	storage := desired.Storage{
		Root:    s.literal("prefix"),
		Keys:    s.textFile("encryption_key_file"),
		Workers: s.integer("workers", 0, 1, desired.MostWorkers),
	}
	if slices.Contains(strings.Split(storage.Root, "/"), "..") {
		s.refuse("prefix", "must be a path without ..")
	}
	if s.has("encryption_key_file") && !strings.Contains(storage.Keys, "AGE-SECRET-KEY-") {
		s.refuse("encryption_key_file", "must name a file as age-keygen writes it")
	}
	places := slices.DeleteFunc(slices.Clone(placeKeys), func(key string) bool { return !s.has(key) })
	if len(places) == 0 {
		s.judge("directory", Missing, "a storage needs one of "+strings.Join(placeKeys, ", "))
		return storage
	}
	for _, key := range places[1:] {
		s.refuse(key, "does not go with %s", places[0])
	}
	switch places[0] {
	case "s3":
		storage.S3 = readS3(s.own("s3"))
	case "azure":
		storage.Azure = readAzure(s.own("azure"))
	case "gcs":
		gcs := s.own("gcs")
		storage.GCS = &desired.GCS{Bucket: gcs.bucket(), Endpoint: gcs.endpoint(hostURL), Key: gcs.textFile("key_file")}
	default:
		storage.Dir = s.absolute("directory")
	}
	return storage
}

// textFile leaves out what editors add around a file's content.
func (s *section) textFile(key string) string {
	return strings.TrimSpace(strings.TrimPrefix(s.file(key), "\ufeff"))
}

func (s *section) bucket() string {
	name := s.required("bucket")
	if strings.ContainsAny(name, "/: ") {
		s.refuse("bucket", "must be only the bucket's name; a path goes in prefix")
	}
	return name
}

func (s *section) endpoint(form *regexp.Regexp) string {
	endpoint := s.literal("endpoint")
	if endpoint != "" && !form.MatchString(endpoint) {
		s.refuse("endpoint", "must be a URL such as https://storage.example.com, with no login or query")
	}
	return endpoint
}

func readS3(s *section) *desired.S3 {
	s3 := &desired.S3{
		Bucket:       s.bucket(),
		Endpoint:     cmp.Or(s.endpoint(hostURL), desired.DefaultS3Endpoint),
		Region:       s.literal("region"),
		PathStyle:    s.boolean("path_style", false),
		CA:           s.textFile("ca_file"),
		AccessKey:    s.literal("access_key"),
		SecretKey:    s.literal("secret_key"),
		SessionToken: s.literal("session_token"),
		KMSKeyID:     s.literal("kms_key_id"),
	}
	if s.has("server_side_encryption") {
		kinds := []string{string(desired.EncryptionAES256), string(desired.EncryptionKMS)}
		s3.Encryption = desired.Encryption(s.oneOf("server_side_encryption", kinds...))
	}
	if s3.KMSKeyID != "" && s3.Encryption != desired.EncryptionKMS {
		s.refuse("kms_key_id", "needs server_side_encryption: aws:kms")
	}
	if s.has("ca_file") && len(pki.Certificates(s3.CA)) == 0 {
		s.refuse("ca_file", "holds no certificate in PEM")
	}
	if s3.AccessKey != "" || s3.SecretKey != "" || s3.SessionToken != "" {
		s.required("access_key")
		s.required("secret_key")
	}
	return s3
}

func readAzure(s *section) *desired.Azure {
	azure := &desired.Azure{
		Account:   s.required("account"),
		Container: s.required("container"),
		Key:       s.literal("key"),
		SASToken:  s.literal("sas_token"),
	}
	azure.Endpoint = cmp.Or(s.endpoint(pathURL), desired.DefaultAzureEndpoint(azure.Account))
	if azure.Key != "" && azure.SASToken != "" {
		s.refuse("sas_token", "does not go with key")
	}
	return azure
}
