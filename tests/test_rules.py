"""One case or more for each validation rule of MADlib's interface, under the rule's number."""

import json

import pytest

from support import layer, net, sequential

PLAIN = "optimizer=sgd, loss=mse"
BAD = "22023"


def pack(source="'iris'", output="'p'", y="y", x="x", more=""):
    return f"SELECT training_preprocessor_dl({source}, {output}, '{y}', '{x}'{more})"


def hold_out(y="y", training="packed"):
    return f"SELECT validation_preprocessor_dl('iris', 'p', $${y}$$, 'x', '{training}')"


def fit(compile=PLAIN, fit="", source="packed", model="m", model_id=1, iterations=1, more=""):
    return (
        f"SELECT madlib_keras_fit('{source}', '{model}', 'arch', {model_id}, "
        f"$${compile}$$, $${fit}$$, {iterations}{more})"
    )


def evaluate(test="packed", more=""):
    return f"SELECT madlib_keras_evaluate('model', '{test}', 'out'{more})"


def predict(test="iris", key="id", x="x", output="out", more=""):
    return f"SELECT madlib_keras_predict('model', '{test}', '{key}', '{x}', '{output}'{more})"


def byom(more="", model_id=1):
    return f"SELECT madlib_keras_predict_byom('arch', {model_id}, 'iris', 'id', 'x', 'out'{more})"


def split(more):
    return f"SELECT train_test_split('iris', 'out', {more})"


def arch(text):
    return f"UPDATE arch SET model_arch = '{text}'"


WEIGHTS = "UPDATE arch SET model_weights = (SELECT model_weights FROM model)"
HELD = f"{hold_out()};"
BOARD = "callbacks=[TensorBoard(log_dir='logs'{})]"

# rule, set-up, call, SQLSTATE, what the error must name
BEFORE_TRAINING = [
    (1, "", pack("NULL"), BAD, ["NULL/empty input table name"]),
    (1, "", pack("' '"), BAD, ["NULL/empty input table name"]),
    (2, "", pack("'No.Where'"), "42P01", ["'No.Where' does not exist"]),
    (3, "TRUNCATE iris", pack(), "22000", ["'iris' is empty"]),
    (4, "", pack(output="NULL"), BAD, ["NULL/empty output table name"]),
    (4, "", pack(output="'Null'"), BAD, ["NULL/empty output table name"]),
    (5, "", pack(output="'arch'"), "42P07", ["'arch' already exists"]),
    (5, "CREATE TABLE p_summary ()", pack(), "42P07", ["'p_summary'"]),
    (5, "", pack(output="'nowhere.p'"), "3F000", ["nowhere"]),
    (5, "", pack(output="'keras.p'"), "42501", ["keras.p"]),
    (5, "", pack(output=f"'{'p' * 60}'"), "42622", ["63 bytes"]),
    (6, "", pack(output="'1st'"), BAD, ["'1st'"]),
    (7, "", pack(y="nope"), "42703", ["dependent_varname 'nope'", "'iris'"]),
    (7, "", pack(x="x, nope"), "42703", ["independent_varname 'nope'", "'iris'"]),
    (7, "", pack(x="id"), "42804", ['"id"', "ARRAY["]),
    (7, "", pack(y="to_json(y)"), "42883", ["to_json(y)"]),
    (7, "", pack(y="x"), "42701", ['"x"']),
    (8, "", pack(more=", 0"), BAD, ["buffer_size"]),
    (8, "", pack(more=", NULL, -1"), BAD, ["normalizing_const"]),
    (8, "", pack(more=", NULL, 'NaN'"), BAD, ["normalizing_const"]),
    (
        9,
        "UPDATE iris SET y = NULL WHERE id = 1",
        pack(more=", num_classes => '{3}'"),
        BAD,
        ["4 classes"],
    ),
    (9, "", pack(more=", num_classes => '{3,3}'"), BAD, ["num_classes"]),
    (9, "", pack(y="ARRAY[1, 0]", more=", num_classes => '{3}'"), BAD, ["2 wide"]),
    (10, "", hold_out(training="iris"), "42P01", ["iris_summary", "training_preprocessor_dl"]),
    (10, "ALTER TABLE packed_summary DROP num_classes", hold_out(), "42703", ["num_classes"]),
    (11, "", hold_out("'rose'::text"), "22000", ["rose", "setosa", "'iris'", "packed"]),
    (11, "", hold_out("id"), "22000", ["integer", "setosa"]),
    (11, "", hold_out("ARRAY[1, 0, 0]"), "22000", ["arrays", "setosa"]),
    (13, "", "SELECT load_keras_model('iris', '{}')", "42703", ["'iris'", "model_arch"]),
    (13, "", "SELECT delete_keras_model('iris', 1)", "42703", ["'iris'", "model_id"]),
    (14, "", "SELECT delete_keras_model('arch', 5)", "42704", ["model_id 5"]),
    (14, "", "SELECT delete_keras_model('arch', NULL)", "42704", ["model_id NULL"]),
    (19, "", "SELECT gpu_configuration('out', 'amd')", BAD, ["source", "nvidia", "tensorflow"]),
    (20, "", fit(source="iris"), "42P01", ["'iris_summary' does not exist"]),
    (20, "", fit(more=", validation_table => 'v'"), "42P01", ["'v' does not exist"]),
    (
        21,
        "ALTER TABLE packed_summary DROP dependent_vartype",
        fit(),
        "42703",
        ["dependent_vartype", "packed_summary"],
    ),
    (
        22,
        "ALTER TABLE packed_summary ALTER dependent_varname TYPE text",
        fit(),
        "42804",
        ["older preprocessor"],
    ),
    (
        23,
        "ALTER TABLE packed DROP x_shape",
        fit(),
        "42703",
        ["x_shape", "'packed'", "preprocessor"],
    ),
    (
        23,
        f"{HELD} ALTER TABLE p DROP y",
        fit(more=", validation_table => 'p'"),
        "42703",
        ['"y"', "'p'"],
    ),
    (24, "ALTER TABLE packed ALTER y TYPE text", fit(), "42804", ['"y"', "'packed'"]),
    (
        24,
        "UPDATE packed SET x = substr(x, 5) WHERE buffer_id = 2",
        fit(),
        "22000",
        ['"x"', "buffer 2"],
    ),
    (
        24,
        r"UPDATE packed SET x = '\xffffffff' || substr(x, 5) WHERE buffer_id = 1",
        fit(),
        "22000",
        ["NaN", "buffer 1"],
    ),
    (25, "CREATE TABLE m_summary ()", fit(), "42P07", ["m_summary"]),
    (25, "", fit(more=", warm_start => true"), "42P01", ["'m' does not exist"]),
    (26, "", fit(iterations=0), BAD, ["num_iterations"]),
    (26, "", fit(iterations="NULL"), BAD, ["num_iterations"]),
    (27, "", fit(iterations=3, more=", metrics_compute_frequency => 4"), BAD, ["1 to 3"]),
    (27, "", fit(more=", metrics_compute_frequency => 0"), BAD, ["1 to 1"]),
    (28, "", fit(model_id=9), "42704", ["model_id 9", "'arch'"]),
    (28, "", fit(model_id="NULL"), "42704", ["model_id NULL"]),
    (29, arch('{"a": 1}'), fit(), BAD, ["layer list"]),
    (
        29,
        arch(json.dumps({"class_name": "Sequential", "config": [layer("Dense", units=3)]})),
        fit(),
        BAD,
        ["input shape"],
    ),
    (29, arch(sequential([4])), fit(), BAD, ["output width"]),
    (29, arch(sequential([4], layer("Dense", units=-3))), fit(), BAD, ["units"]),
    (29, arch(sequential([4], layer("Dense", units=10**9))), fit(), "54000", ["weights"]),
    (30, pack(x="x, (x)"), fit(source="p"), BAD, ["1 inputs", "2 columns", "x, (x)", "'p'"]),
    (31, arch(net([5], 3)), fit(), BAD, ["[4]", "[5]", '"x"', "'packed'"]),
    (31, arch(net([4], 2)), fit(), BAD, ["[3]", "[2]", '"y"']),
    (32, "UPDATE arch SET model_weights = 'eight ch'", fit(), "22000", ["2 weights", "67"]),
    (36, "", fit(""), BAD, ["no optimizer and no loss"]),
    (36, "", fit("optimizer=sgd"), BAD, ["no loss"]),
    (37, "", fit(f"{PLAIN}, Metrics=[]"), BAD, ['"Metrics"']),
    (37, "", fit(fit="validation_split=0.1"), BAD, ['"validation_split"']),
    (37, "", fit(fit=BOARD.format(", profile_batch=2")), BAD, ['"profile_batch"']),
    (38, "", fit(fit="epochs=len('ab')"), BAD, ['"epochs"', "len('ab')"]),
    (38, "", fit(fit="batch_size=0"), BAD, ['"batch_size"']),
    (38, "", fit(fit="class_weight={3: 2}"), BAD, ["class 3"]),
    (39, "", fit("optimizer=newton, loss=mse"), BAD, ['"newton"']),
    (39, "", fit("optimizer=SGD(0.1), loss=mse"), BAD, ["SGD(0.1)"]),
    (39, "", fit("optimizer=SGD(beta_1=0.1), loss=mse"), BAD, ['"beta_1"']),
    (39, "", fit("optimizer=SGD(lr='fast'), loss=mse"), BAD, ['"lr"']),
    (40, "", fit(f"{PLAIN}, metrics='mae'"), BAD, ['"metrics"', "list"]),
    (40, "", fit(f"{PLAIN}, loss_weights=2"), BAD, ['"loss_weights"']),
    (40, "", fit(f"{PLAIN}, loss_weights=[1, 2]"), BAD, ["loss_weights has 2"]),
    (40, "", fit(f"{PLAIN}, weighted_metrics={{}}"), BAD, ['"weighted_metrics"']),
    (40, "", fit(f"{PLAIN}, sample_weight_mode='x'"), BAD, ["temporal"]),
    (41, "", fit("optimizer=sgd, loss=deserialize"), BAD, ['"deserialize"']),
    (41, "", fit(f"{PLAIN}, metrics=['_mae']"), BAD, ['"_mae"']),
    (42, "", fit("optimizer=sgd, loss=mine"), BAD, ['"mine"', "no object table"]),
    (42, "", fit(more=", object_table => 'functions'"), "42P01", ["madlib.functions"]),
    (43, "", fit(fit=BOARD.format("")), "42501", ["superuser"]),
    (43, "", fit(fit="callbacks=[EarlyStopping()]"), BAD, ["TensorBoard"]),
    (52, "", byom(), "22004", ["Both are needed"]),
    (52, "", byom(model_id=2), "42704", ["model_id 2"]),
    (67, "", split("1"), BAD, ["train_proportion"]),
    (67, "", split("NULL"), BAD, ["train_proportion"]),
    (67, "", split("0.5, 0"), BAD, ["test_proportion"]),
    (67, "", split("0.6, 0.5"), BAD, ["more than 1"]),
    (67, "", split("0.5, NULL, 'y, nope'"), "42703", ['"nope"', "grouping_cols"]),
    (67, "", split("0.5, NULL, NULL, 'nope'"), "42703", ['"nope"', "target_cols"]),
    (
        67,
        "CREATE TABLE out_test ()",
        split("0.5, separate_output_tables => true"),
        "42P07",
        ["out_test"],
    ),
]
AFTER_TRAINING = [
    (
        25,
        "ALTER TABLE model ADD note text; CREATE VIEW v AS TABLE model",
        fit(model="model", more=", warm_start => true"),
        "2BP01",
        ["cannot replace"],
    ),
    (31, "", predict(x="x[1:3]"), BAD, ["[3]", "[4]", "'iris'"]),
    (31, pack(x="x[1:3]"), evaluate("p"), BAD, ["[3]", "[4]", "'p'"]),
    (
        32,
        arch(net([4], 3).replace("8", "9")),
        fit(model="model", more=", warm_start => true"),
        "22000",
        ["67", "75"],
    ),
    (44, "ALTER TABLE model DROP model_arch", predict(), "42703", ["model_arch", "'model'"]),
    (44, "INSERT INTO model TABLE model", predict(), "22000", ["one row"]),
    (45, "DROP TABLE model_summary", evaluate(), "42P01", ["model_summary"]),
    (45, "ALTER TABLE model_summary DROP metrics_type", predict(), "42703", ["metrics_type"]),
    (46, "", evaluate(more=", NULL, 1"), BAD, ["mst_key is superfluous"]),
    (48, "", predict(x="nope"), "42703", ["'nope'", "'iris'"]),
    (48, "", predict("packed", "buffer_id"), "42804", ["not a packed table"]),
    (48, "", predict(output="iris"), "42P07", ["'iris'"]),
    (49, "", evaluate("iris"), "42P01", ["iris_summary", "preprocessor"]),
    (50, "", predict(key="nope"), "42703", ["id_col 'nope'", "'iris'"]),
    (51, "", predict(more=", 'Response'"), BAD, ["'Response'", "'prob'"]),
    (51, "", predict(more=", 0"), BAD, ["pred_type 0"]),
    (51, "", predict(more=", 1.0"), BAD, ["pred_type 1.0"]),
    (53, WEIGHTS, byom(", normalizing_const => 0"), BAD, ["normalizing_const"]),
    (54, WEIGHTS, byom(", class_values => '{{a,b}}'"), BAD, ["2 classes", "3 values"]),
    (54, WEIGHTS, byom(", class_values => '{{a,b,c},{a,b,c}}'"), BAD, ["2 outputs", "has 1"]),
    (54, WEIGHTS, byom(", dependent_count => 2"), BAD, ["dependent_count"]),
]


def cases(table):
    return pytest.mark.parametrize("case", table, ids=[f"v{case[0]}" for case in table])


def check(db, case):
    _, set_up, call, sqlstate, fragments = case
    db.run(set_up or "SELECT")
    diag = db.refuses(call, sqlstate, *fragments)
    assert diag.message_primary.startswith(call[len("SELECT ") : call.index("(")] + ": ")


@cases(BEFORE_TRAINING)
def test_rule(iris, case):
    check(iris, case)


@cases(AFTER_TRAINING)
def test_rule_with_a_model(trained, case):
    check(trained, case)


@pytest.mark.parametrize(
    "call", [fit(more=", true"), evaluate(more=", true"), predict(more=", 1, true")]
)
def test_v35_asking_for_an_absent_gpu_fails(trained, call):
    if trained.value("SELECT gpu_info_tensorflow()"):
        pytest.skip("this host has a GPU")
    trained.refuses(call, "55000", "this host has none")


def test_a_read_only_transaction_is_refused_before_training(iris):
    iris.run("SET default_transaction_read_only = on")
    iris.refuses(fit(iterations=10**9), "25006", "read-only")
