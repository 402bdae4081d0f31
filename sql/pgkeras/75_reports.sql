CREATE FUNCTION keras.evaluate(model text, source text = NULL)
RETURNS TABLE (metric text, value double precision)
LANGUAGE plpython3u STABLE AS $$
import pgkeras_shim
from pgkeras.api.evaluation import evaluate
return evaluate(*args)
$$;
COMMENT ON FUNCTION keras.evaluate IS
'Measures a model on source, or gives its figures on the rows that training held out.';

CREATE FUNCTION keras.confusion_matrix(model text, source text, target text = NULL)
RETURNS TABLE (actual text, predicted text, count bigint)
LANGUAGE plpython3u STABLE AS $$
import pgkeras_shim
from pgkeras.api.evaluation import confusion_matrix
return confusion_matrix(*args)
$$;
COMMENT ON FUNCTION keras.confusion_matrix IS
'Counts the rows of source by their actual and their predicted class.';

CREATE FUNCTION keras.roc_curve(model text, source text, target text = NULL)
RETURNS TABLE (class text, threshold double precision, false_positive_rate double precision,
    true_positive_rate double precision)
LANGUAGE plpython3u STABLE AS $$
import pgkeras_shim
from pgkeras.api.evaluation import roc_curve
return roc_curve(*args)
$$;
COMMENT ON FUNCTION keras.roc_curve IS
'The ROC curve of a binary model, or that of each class against the rest.';

CREATE FUNCTION keras.feature_importance(model text, source text)
RETURNS TABLE (feature text, importance double precision, std double precision, rank integer)
LANGUAGE plpython3u STABLE AS $$
import pgkeras_shim
from pgkeras.api.evaluation import feature_importance
return feature_importance(*args)
$$;
COMMENT ON FUNCTION keras.feature_importance IS
'How much the log loss, or the RMSE, grows when each column of source is shuffled.';

CREATE FUNCTION keras.summary(model text)
RETURNS TABLE (item text, value text)
LANGUAGE plpython3u STABLE AS $$
import pgkeras_shim
from pgkeras.api.description import summary
return summary(*args)
$$;
COMMENT ON FUNCTION keras.summary IS
'Describes a version: its task, classes, rows, metrics and layers.';

CREATE FUNCTION keras.features(model text)
RETURNS TABLE (feature text, type text, encoder text, detail text)
LANGUAGE plpython3u STABLE AS $$
import pgkeras_shim
from pgkeras.api.description import features
return features(*args)
$$;
COMMENT ON FUNCTION keras.features IS
'Shows how each column is encoded, or why it was left out.';
