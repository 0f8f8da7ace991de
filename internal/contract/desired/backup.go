package desired

import (
	"net"
	"path"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/howdah-pg/howdah/internal/contract/operation"
	"github.com/howdah-pg/howdah/internal/contract/report"
	"github.com/howdah-pg/howdah/internal/sys/pgtext"
)

// Backup says where WAL and backups go.
type Backup struct {
	Storages []Storage `json:"storages,omitempty"`
	// KeepCount and KeepAge say which backups stay. With neither, all do.
	KeepCount int           `json:"keepCount,omitempty"`
	KeepAge   time.Duration `json:"keepAge,omitempty"`
	// DropWAL lets a member give up unarchived WAL rather than fill its volume.
	DropWAL bool `json:"dropWAL,omitempty"`
	// SkipsReplay has a cluster that is back on copies of its volumes go on from those, whatever the archive has.
	SkipsReplay bool `json:"skipsReplay,omitempty"`
	// StartEmpty lets initdb run whatever the storages hold.
	StartEmpty bool `json:"startEmpty,omitempty"`
	// FromFile has messages name the keys of a member's file, and not the fields of a resource.
	FromFile bool `json:"fromFile,omitempty"`
}

// GuardsInitdb reports whether a new cluster with that source, which may be nil,
// must first see that its storages hold no backups.
func (b Backup) GuardsInitdb(source *Source) bool {
	return source == nil && len(b.Storages) > 0 && !b.StartEmpty
}

// With gives the storages, and that of a source, which may be nil.
func (b Backup) With(source *Source) []Storage {
	if source == nil || source.Storage == nil {
		return b.Storages
	}
	return append(slices.Clone(b.Storages), *source.Storage)
}

// Storage is a place for the archives of one cluster's name.
type Storage struct {
	Name string `json:"name"`
	// Trouble says why it cannot be used now. Its WAL is kept meanwhile.
	Trouble string `json:"trouble,omitempty"`
	// It is in one of these, or else in Dir. Root is the path within that.
	S3    *S3    `json:"s3,omitempty"`
	Azure *Azure `json:"azure,omitempty"`
	GCS   *GCS   `json:"gcs,omitempty"`
	Dir   string `json:"dir,omitempty"`
	Root  string `json:"root"`
	// Keys are age identities. The first encrypts, and any decrypts.
	Keys string `json:"keys,omitempty"`
	// Workers is how many files are worked on at once. With zero that follows the cores.
	Workers int `json:"workers,omitempty"`
}

// ArchiveName is the form of an archive's ID.
var ArchiveName = regexp.MustCompile(`^[0-9a-z]{1,20}-[0-9]{1,20}$`)

// MostWorkers is the limit of a storage's Workers.
const MostWorkers = 64

// DefaultS3Endpoint is Amazon's.
const DefaultS3Endpoint = "https://s3.amazonaws.com"

// DefaultAzureEndpoint gives that of an account in Azure's public cloud.
func DefaultAzureEndpoint(account string) string {
	return "https://" + account + ".blob.core.windows.net"
}

// Within gives the part that is one cluster's, of a storage whose Root is a prefix.
func (s Storage) Within(namespace, cluster string) Storage {
	s.Root = strings.TrimPrefix(path.Join(s.Root, namespace, cluster), "/")
	return s
}

// Place says where the storage is, as a URL or a path.
func (s Storage) Place() string {
	switch {
	case s.S3 != nil:
		return strings.TrimSuffix(s.S3.Endpoint, "/") + "/" + path.Join(s.S3.Bucket, s.Root)
	case s.Azure != nil:
		return strings.TrimSuffix(s.Azure.Endpoint, "/") + "/" + path.Join(s.Azure.Container, s.Root)
	case s.GCS != nil:
		return "gs://" + path.Join(s.GCS.Bucket, s.Root)
	}
	return path.Join(s.Dir, s.Root)
}

// Anonymous leaves out what may be renewed while a job runs.
func (s Storage) Anonymous() Storage {
	if s.S3 != nil {
		s.S3 = new(*s.S3)
		s.S3.AccessKey, s.S3.SecretKey = "", ""
		s.S3.SessionToken, s.S3.CA = "", ""
	}
	if s.Azure != nil {
		s.Azure = new(*s.Azure)
		s.Azure.Key, s.Azure.SASToken = "", ""
	}
	if s.GCS != nil {
		s.GCS = new(*s.GCS)
		s.GCS.Key = ""
	}
	return s
}

// Renews reports whether this is another storage with at most new credentials.
func (s Storage) Renews(other Storage) bool {
	return reflect.DeepEqual(s.Anonymous(), other.Anonymous())
}

// S3 says how to reach a bucket. Without an AccessKey the environment is asked.
type S3 struct {
	Endpoint     string `json:"endpoint"`
	Region       string `json:"region,omitempty"`
	Bucket       string `json:"bucket"`
	PathStyle    bool   `json:"pathStyle,omitempty"`
	CA           string `json:"ca,omitempty"`
	AccessKey    string `json:"accessKey,omitempty"`
	SecretKey    string `json:"secretKey,omitempty"`
	SessionToken string `json:"sessionToken,omitempty"`
	// Encryption is asked of the service for each file, with KMSKeyID if that is set.
	Encryption Encryption `json:"encryption,omitempty"`
	KMSKeyID   string     `json:"kmsKeyID,omitempty"`
}

// Encryption is a kind of S3's server-side encryption.
type Encryption string

// The kinds, as S3 names them.
const (
	EncryptionAES256 Encryption = "AES256"
	EncryptionKMS    Encryption = "aws:kms"
)

// Azure says how to reach a container of Azure Blob Storage. With neither a Key nor a SASToken
// the environment is asked.
type Azure struct {
	Endpoint  string `json:"endpoint"`
	Account   string `json:"account"`
	Container string `json:"container"`
	Key       string `json:"key,omitempty"`
	SASToken  string `json:"sasToken,omitempty"`
}

// GCS says how to reach a bucket of Google Cloud Storage. Without a Key the environment is asked.
type GCS struct {
	// Endpoint is empty for Google's own.
	Endpoint string `json:"endpoint,omitempty"`
	Bucket   string `json:"bucket"`
	// Key is a service account's, in JSON.
	Key string `json:"key,omitempty"`
}

// Orders steer the archiver.
type Orders struct {
	// Backup and Restore are written by Assign, and read by Assigned.
	Backup  BackupOrder  `json:"backup,omitzero"`
	Restore RestoreOrder `json:"restore,omitzero"`

	Drill Drill `json:"drill,omitzero"`
	// Finished is the ID of the last backup that succeeded. A change has the leader
	// survey the storages.
	Finished string `json:"finished,omitempty"`
	// MeasureData has each member report the size of its data.
	MeasureData bool `json:"measureData,omitempty"`
	// Notices are for the leader to report, where there is no resource to say what has failed.
	Notices []report.Notice `json:"notices,omitempty"`
}

// Drill says what a drill does, and how the last good one went.
type Drill struct {
	Storage  string `json:"storage"`
	Archive  string `json:"archive,omitempty"`
	Database string `json:"database,omitempty"`
	Query    string `json:"query,omitempty"`
	// Verified is the backup that it restored, which retention leaves.
	Verified  string        `json:"verified,omitempty"`
	Succeeded time.Time     `json:"succeeded,omitzero"`
	Took      time.Duration `json:"took,omitempty"`
	// Failed is when the last drill ended, if that failed.
	Failed time.Time `json:"failed,omitzero"`
}

// Target is a point to restore to, in place or for a new cluster.
type Target = operation.Target

// Source is where a new cluster's data comes from. With no Storage, Server
// or Method it cannot be reached now, and initdb must not run in its place.
type Source struct {
	Storage *Storage `json:"storage,omitempty"`
	Target  Target   `json:"target,omitzero"`
	Server  *Server  `json:"server,omitempty"`
	Method  *Method  `json:"method,omitempty"`
	// Import copies by dump and restore: these Databases, or with none all.
	Import    bool     `json:"import,omitempty"`
	Databases []string `json:"databases,omitempty"`
	// Online keeps such an import up to date until CutOver.
	Online  bool `json:"online,omitempty"`
	CutOver bool `json:"cutOver,omitempty"`
	// Standby has the cluster follow it.
	Standby bool `json:"standby,omitempty"`
	// Delay is how long a standby cluster waits before it replays a commit.
	Delay time.Duration `json:"delay,omitempty"`
	// Slot is one that a person keeps on the Server.
	Slot string `json:"slot,omitempty"`
}

// SlotName gives the Slot of a source that may be nil.
func (s *Source) SlotName() string {
	if s == nil {
		return ""
	}
	return s.Slot
}

// Left gives a copy that is no longer to be followed, for State.Followed. It gives nil for nil.
func (s *Source) Left() *Source {
	if s == nil {
		return nil
	}
	left := *s
	left.Standby = false
	return &left
}

// Method is a user's own command that fills a data directory, as Patroni runs them.
type Method struct {
	Name    string   `json:"name"`
	Command []string `json:"command"`
	// NoParameters keeps the arguments that say where the data goes off its command line.
	NoParameters bool `json:"noParameters,omitempty"`
	// KeepsData gives it the old data to mend, and KeepsRecovery lets the recovery settings that it writes count.
	KeepsData     bool `json:"keepsData,omitempty"`
	KeepsRecovery bool `json:"keepsRecovery,omitempty"`
	// Recovery holds settings for the recovery of what it has restored.
	Recovery map[string]string `json:"recovery,omitempty"`
}

// With adds parameters to the command, unless it takes none.
func (m Method) With(parameters ...string) Method {
	if !m.NoParameters {
		m.Command = slices.Concat(m.Command, parameters)
	}
	return m
}

// Server is a PostgreSQL outside the cluster.
type Server struct {
	// Host may list several for a standby cluster, with commas. Each may then have a port of its own.
	Host     string `json:"host"`
	Port     int    `json:"port"`
	Database string `json:"database"`
	Login    Login  `json:"login"`
	SSLMode  string `json:"sslMode"`
	CA       string `json:"ca,omitempty"`
}

// Addresses gives each host with its port.
func (s Server) Addresses() (addresses []string) {
	for host := range strings.SplitSeq(s.Host, ",") {
		host = strings.TrimSpace(host)
		if _, _, err := net.SplitHostPort(host); err != nil {
			host = net.JoinHostPort(host, strconv.Itoa(s.Port))
		}
		addresses = append(addresses, host)
	}
	return addresses
}

// At gives the server at one of its Addresses.
func (s Server) At(address string) Server {
	host, port, _ := net.SplitHostPort(address)
	s.Host = host
	s.Port, _ = strconv.Atoi(port)
	return s
}

// Passfile gives the content of a password file.
func (l Login) Passfile() string { return "*:*:*:*:" + pgtext.PassfileField(l.Password) + "\n" }

// RequireAuthSince is the first major version whose libpq can refuse a method of logging in.
const RequireAuthSince = 16

// Conninfo logs in with files that hold Passfile and CA. Where the client of the given major
// version can, it keeps the clear password from a server that it has not verified.
func (s *Server) Conninfo(passfile, caFile string, version int) map[string]string {
	conninfo := map[string]string{
		"host": s.Host, "port": strconv.Itoa(s.Port), "dbname": s.Database, "user": s.Login.Name,
		"passfile": passfile, "sslmode": s.SSLMode, "connect_timeout": "10",
	}
	if s.CA != "" {
		conninfo["sslrootcert"] = caFile
	}
	verified := strings.HasPrefix(s.SSLMode, "verify-") || s.CA != "" && s.SSLMode == "require"
	if !verified && version >= RequireAuthSince {
		conninfo["require_auth"] = "!password"
	}
	return conninfo
}
